/* Places in arm64 code at which a probe could do harm, and the operands of USDT probes there. */
#include <pthread.h>
#include <stdio.h>
#include <sys/sdt.h>

#define FUNCTION(name, body)                                                                   \
  void name(long *);                                                                           \
  __asm__(".text\n.globl " #name "\n.type " #name ", %function\n" #name ":\n" body             \
          "\n.size " #name ", . - " #name)

FUNCTION(exclusive, "1: ldxr x1, [x0]\n" STAP_PROBE_ASM(test, inside, ) "stxr w2, x1, [x0]\n"
                    "cbnz w2, 1b\nret");
FUNCTION(authenticated, "paciasp\nretaa");
FUNCTION(literal, "ldr x1, 1f\nret\n1: .quad 7");
/* Its constant looks like a jump to another function. */
FUNCTION(pooled, "mov x1, x0\nldr w2, 1f\nstr x2, [x1]\nret\n1: .word 0x17ffff00");
/* The kernel only simulates these instructions. The C library, which has BTI, calls the first. */
FUNCTION(called_back, "ret");
FUNCTION(called_directly, "ret");
FUNCTION(skipping, "cbz x0, 1f\nstr xzr, [x0]\n1: ret");
FUNCTION(switching, "mov x1, 0\nadr x2, 2f\nldrb w1, [x2, x1]\nadr x2, 1f\nadd x2, x2, x1\nbr x2\n"
                    "1: ret\n.section .rodata\n2: .byte 0\n.text");
void (*hook)(long *) = skipping;

long table[] = {11, 22, 33, -44};

/* Runs SETUP and passes OPERAND, in which %0 is where the compiler keeps VARIABLE. */
#define FIRE(expected, setup, operand, variable)                                               \
  __asm__ volatile(setup "\n" STAP_PROBE_ASM(test, begin, operand) STAP_PROBE_ASM(test, end, ) \
                   : : "m"(variable) : "x2", "x27", "x30");                                    \
  puts("value " expected)

/* Its last arguments are on the stack. */
__attribute__((noipa)) long many(long a, long b, long c, long d, long e, long f, long g, long h,
                                 long i, long j) {
  return a + b + c + d + e + f + g + h + i + j;
}

int main(void) {
  long word = 0;
  int on_stack = -7;
  volatile long index = 2;
  pthread_once_t once = PTHREAD_ONCE_INIT;
  setlinebuf(stdout);
  puts("ready");
  getchar();
  pthread_once(&once, (void (*)(void))called_back);
  called_directly(&word);
  exclusive(&word);
  literal(&word);
  pooled(&word);
  printf("pooled %lx\n", word);
  many(0, 1, 2, 3, 4, 5, 6, 7, 8, 99);
  FIRE("-7", "", -4@%0, on_stack);
  FIRE("33", "", 8@%0, table[index]);
  FIRE("-2", "mov x2, 0xfe", -1@x2, word);
  FIRE("27", "mov x27, 27", 8@x27, word);
  FIRE("30", "mov x30, 30", 8@x30, word);
  FIRE("-1", "", -4@-1, word);
  FIRE("?", "", 8f@x5, word);
  return 0;
}
