/* Functions for a build without an unwind table. Each has a string by which it can be sought. */
#include <stdio.h>
#include <stdlib.h>

#define KEPT __attribute__((noinline, noipa))
#define WITHOUT_FRAME __attribute__((optimize("omit-frame-pointer")))

static volatile int is_logging;
static volatile unsigned long constant;

/* Its last instruction is a call, after which the next function begins. */
KEPT static void framed(int round) {
  if (is_logging) puts("has a frame");
  if (round < 0) abort();
}

KEPT WITHOUT_FRAME static void frameless(void) {
  if (is_logging) puts("has no frame");
  constant++;
}

/* The constant holds the bytes of a prologue, and of four `nop`s. */
KEPT static void deceptive(void) {
  constant = 0x90909090e5894855;
  if (is_logging) puts("follows a false prologue");
  constant++;
}

KEPT static void indirect(void) {
  if (is_logging) puts("is called through a pointer");
  constant++;
}

int main(void) {
  void (*volatile pointer)(void) = indirect;
  puts("ready");
  fflush(stdout);
  getchar();
  for (int round = 0; round < 5; round++) {
    framed(round);
    frameless();
    deceptive();
    pointer();
    puts("round");
  }
  return 0;
}
