// Stands in for CPython: it has the same USDT probes, silent until their semaphores are raised.
// It answers each line of stdin with a line of stdout, and logs each collection on stderr.

#define _GNU_SOURCE
#define _SDT_HAS_SEMAPHORES 1

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>
#include <time.h>
#include <unistd.h>

enum { GENERATIONS = 3, PAUSE_CPU_NS = 30 * 1000 * 1000 };

__attribute__((section(".probes"))) volatile unsigned short python_gc__start_semaphore;
__attribute__((section(".probes"))) volatile unsigned short python_gc__done_semaphore;

static long cpu_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void *collect_each_generation(void *unused) {
  static long collected = 100;
  for (int generation = 0; generation < GENERATIONS; generation++) {
    if (python_gc__start_semaphore) STAP_PROBE1(python, gc__start, generation);
    for (long end = cpu_ns() + PAUSE_CPU_NS; cpu_ns() < end;) continue;
    collected++;
    if (python_gc__done_semaphore) STAP_PROBE1(python, gc__done, collected);
    fprintf(stderr, "pid=%d tid=%d generation=%d collected_objects=%ld\n", getpid(), gettid(),
            generation, collected);
  }
  return unused;
}

int main(void) {
  for (char request[32]; fgets(request, sizeof request, stdin); fflush(stdout)) {
    if (strcmp(request, "collect\n") == 0) {
      pthread_t second;
      collect_each_generation(NULL);
      if (pthread_create(&second, NULL, collect_each_generation, NULL) != 0) return 1;
      pthread_join(second, NULL);
      puts("done");
    } else if (strcmp(request, "peek\n") == 0) {
      printf("%d %d\n", python_gc__start_semaphore, python_gc__done_semaphore);
    }
  }
  return 0;
}
