/* Carries the notes of a Node built with DTrace support, which no obtainable build has.
 * Each line of stdin fires one collection of each of V8's four types, and logs their durations. */
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>
#include <time.h>

unsigned short node_gc__start_semaphore __attribute__((section(".probes")));
unsigned short node_gc__done_semaphore __attribute__((section(".probes")));

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Inlined, so that each probe has four sites. */
static inline __attribute__((always_inline)) void collect(int type) {
  long begin = now();
  if (*(volatile unsigned short *)&node_gc__start_semaphore) DTRACE_PROBE1(node, gc__start, type);
  while (now() < begin + type * 1000000L) continue;
  if (*(volatile unsigned short *)&node_gc__done_semaphore) DTRACE_PROBE1(node, gc__done, type);
  printf("gc %d %ld\n", type, now() - begin);
}

int main(void) {
  char line[16];
  setlinebuf(stdout);
  puts("ready");
  while (fgets(line, sizeof line, stdin)) {
    collect(1);
    collect(2);
    collect(4);
    collect(8);
    printf("semaphores %d %d\n", *(volatile unsigned short *)&node_gc__start_semaphore,
           *(volatile unsigned short *)&node_gc__done_semaphore);
  }
  return 0;
}
