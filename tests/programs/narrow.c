/* A collector for a build of 32 bits. With LIBRARY it is all but `main`, and with PROGRAM only that.
 * It logs the labels of each collection. */
#include <stdio.h>
#include <sys/sdt.h>

void collect(int generation, const char *reason);

#ifndef PROGRAM
/* GCC passes these arguments in registers. */
static __attribute__((noinline)) void mark(int generation, const char *reason) {
  STAP_PROBE2(narrow, begin, generation, reason);
  printf("collection %d %s\n", generation, reason);
  STAP_PROBE(narrow, end);
}

static volatile int swept;

/* Nothing in its code shows where an argument would be. */
static __attribute__((noinline)) void sweep(void) { swept++; }

__attribute__((noipa)) void collect(int generation, const char *reason) {
  mark(generation, reason);
  sweep();
}
#endif

#ifndef LIBRARY
int main(void) {
  setlinebuf(stdout);
  puts("ready");
  getchar();
  collect(2, "full");
  collect(-1, "forced");
  collect(0, "young");
  return 0;
}
#endif
