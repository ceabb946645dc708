/* For each number on stdin, calls four functions that many times. The kernel emulates the first
 * instruction of two, and single-steps that of the other two. */
#include <stdio.h>

#define FUNCTION(name, body)                                                                       \
  void name(void);                                                                                 \
  __asm__(".globl " #name "; .type " #name ", @function; " #name ": " body "; ret; .size " #name   \
          ", . - " #name)

FUNCTION(push_begin, "push %rbx; pop %rbx");
FUNCTION(push_end, "push %rbx; pop %rbx");
FUNCTION(mov_begin, "mov %rdi, %rax");
FUNCTION(mov_end, "mov %rdi, %rax");

int main(void) {
  for (long count; scanf("%ld", &count) == 1;) {
    while (count-- > 0) {
      push_begin();
      push_end();
      mov_begin();
      mov_end();
    }
    puts("done");
    fflush(stdout);
  }
  return 0;
}
