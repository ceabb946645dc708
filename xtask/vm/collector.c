// Stands in for CPython: it has the same USDT probes, silent until their semaphores are raised.
// It answers each line of stdin with a line of stdout, and logs each collection on stderr.

#define _GNU_SOURCE
#define _SDT_HAS_SEMAPHORES 1

#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <time.h>
#include <unistd.h>

enum { GENERATIONS = 3, PAUSE_CPU_NS = 30 * 1000 * 1000 };
// All the hits of these fit in ugc's ring buffer, so none is lost however late ugc reads it.
enum { CONTENDERS = 16, ROUNDS = 128 };

__attribute__((section(".probes"))) volatile unsigned short python_gc__start_semaphore;
__attribute__((section(".probes"))) volatile unsigned short python_gc__done_semaphore;

static long cpu_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void collect(int generation, long objects, long pause_cpu_ns) {
  if (python_gc__start_semaphore) STAP_PROBE1(python, gc__start, generation);
  if (pause_cpu_ns)
    for (long end = cpu_ns() + pause_cpu_ns; cpu_ns() < end;) continue;
  if (python_gc__done_semaphore) STAP_PROBE1(python, gc__done, objects);
}

static void log_collection(int generation, long objects) {
  fprintf(stderr, "pid=%d tid=%d generation=%d collected_objects=%ld\n", getpid(), gettid(),
          generation, objects);
}

static void *collect_each_generation(void *unused) {
  static long objects = 100;
  for (int generation = 0; generation < GENERATIONS; generation++) {
    collect(generation, ++objects, PAUSE_CPU_NS);
    log_collection(generation, objects);
  }
  return unused;
}

static void collect_on_two_threads(void) {
  pthread_t second;
  collect_each_generation(NULL);
  if (pthread_create(&second, NULL, collect_each_generation, NULL) != 0) errx(1, "no thread");
  pthread_join(second, NULL);
}

static pthread_barrier_t all_contenders;

// Each contender has a real-time priority of its own on the first CPU, so it preempts those below
// it the moment that it wakes. Its sleeps are in proportion to what a collection costs, so that
// the CPU is busy with probes however fast the machine is.
static void *contend(void *rank) {
  const int priority = 1 + (intptr_t)rank;
  cpu_set_t first_cpu;
  CPU_ZERO(&first_cpu);
  CPU_SET(0, &first_cpu);
  if (sched_setaffinity(0, sizeof first_cpu, &first_cpu) != 0 ||
      sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = priority}) != 0)
    err(1, "cannot take the first CPU");

  // No two collections have the same count of objects.
  const long first = priority * 1000000L;
  unsigned seed = priority;
  long least_cost_ns = LONG_MAX;
  pthread_barrier_wait(&all_contenders);
  for (long objects = first; objects < first + ROUNDS; objects++) {
    long start = cpu_ns();
    collect(objects % GENERATIONS, objects, 0);
    long cost_ns = cpu_ns() - start;
    if (cost_ns < least_cost_ns) least_cost_ns = cost_ns;
    usleep(least_cost_ns * (rand_r(&seed) % (4 * CONTENDERS)) / 1000);
  }
  // Logging waits for the end, or most of the preemptions would fall in it.
  pthread_barrier_wait(&all_contenders);
  for (long objects = first; objects < first + ROUNDS; objects++)
    log_collection(objects % GENERATIONS, objects);
  return NULL;
}

static void contend_for_one_cpu(void) {
  pthread_t threads[CONTENDERS];
  pthread_barrier_init(&all_contenders, NULL, CONTENDERS);
  for (intptr_t rank = 0; rank < CONTENDERS; rank++)
    if (pthread_create(&threads[rank], NULL, contend, (void *)rank) != 0) errx(1, "no thread");
  for (int rank = 0; rank < CONTENDERS; rank++) pthread_join(threads[rank], NULL);
}

// Not inlined, because a process runs its tripwire's own instruction before it stops.
__attribute__((noinline)) static void peek(void) {
  printf("%d %d\n", python_gc__start_semaphore, python_gc__done_semaphore);
}

// ugc knows Node's copying of its code by this section and this flag, and so sets a tripwire here.
__attribute__((section("lpstub"), noinline)) static void pretend_to_copy_code(void) { peek(); }
volatile char has_started __asm__("_ZN4node11per_process14v8_initializedE");

static void leak_until_killed(void) {
  for (;; usleep(10000)) memset(sbrk(1 << 20), 1, 1 << 20);
}

static void *restart(void *mode) {
  execl("/proc/self/exe", "collector", mode, NULL);
  err(1, "cannot restart");
}

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], "copy") == 0)
    pretend_to_copy_code();
  else if (argc > 1)
    puts("done");
  fflush(stdout);
  has_started = 1;
  for (char request[32]; fgets(request, sizeof request, stdin); fflush(stdout)) {
    if (strcmp(request, "collect\n") == 0) {
      collect_on_two_threads();
      puts("done");
    } else if (strcmp(request, "contend\n") == 0) {
      contend_for_one_cpu();
      puts("done");
    } else if (strcmp(request, "leak\n") == 0) {
      leak_until_killed();
    } else if (strcmp(request, "peek\n") == 0) {
      peek();
    } else if (strcmp(request, "restart-to-copy\n") == 0) {
      restart("copy");
    } else if (strcmp(request, "restart-on-thread\n") == 0) {
      pthread_t second;
      if (pthread_create(&second, NULL, restart, "plain") != 0) errx(1, "no thread");
      pthread_join(second, NULL);
    }
  }
  return 0;
}
