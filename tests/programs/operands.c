/* Fires one probe from many sites, each with another form of operand and a value that it prints. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sdt.h>

long table[] = {11, 22, 33, -44};

/* Runs SETUP, passes OPERAND, and runs CLEANUP. The red zone is skipped. */
#define FIRE(expected, setup, operand, cleanup)                                               \
  __asm__ volatile("sub $256, %rsp\n" setup "\n" STAP_PROBE_ASM(test, begin, operand)         \
                       STAP_PROBE_ASM(test, end, ) cleanup "\nadd $256, %rsp");               \
  __asm__ volatile("" ::: "rax", "rdx", "rdi", "memory");                                     \
  puts("value " expected)

void *untouched;

int main(void) {
  untouched = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  setlinebuf(stdout);
  puts("ready");
  getchar();
  FIRE("5000000000", "movabs $5000000000, %rax; push %rax", 8@(%rsp), "pop %rax");
  FIRE("-7", "movl $-7, 112(%rsp); movl $1, 116(%rsp)", -4@112(%rsp), "");
  FIRE("0", "", 8@$0, "");
  FIRE("-1", "", -4@$-1, "");
  FIRE("254", "mov $-2, %rdi", 1@%dil, "");
  FIRE("-2", "mov $0xfe00, %eax", -1@%ah, "");
#define INDEXED 8@(%rax,%rdx,8)
  FIRE("33", "lea table(%rip), %rax; mov $2, %edx", INDEXED, "");
  FIRE("11", "", 8@table(%rip), "");
  FIRE("-44", "", -8@24+table(%rip), "");
  FIRE("?", "", 8@%xmm0, "");
  FIRE("?", "", 8@twin(%rip), "");
  FIRE("?", "mov untouched(%rip), %rax", 8@(%rax), "");
  return 0;
}
