/* A collector that sleeps while an unnamed worker does its work, among argv[2] idle threads.
 * argv[1] says when the worker starts: "early", before those threads; "late", in the first
 * collection; or "anew", in each. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { COLLECTIONS = 7, WORK_NS = 30000000, STACK_BYTES = 1 << 17 };

static sem_t wanted, done;
static pthread_t worker;
static int has_worker, starts_anew;
static long worked_ns;

static long cpu_time(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void *work(__attribute__((unused)) void *argument) {
  do {
    sem_wait(&wanted);
    for (long begin = cpu_time(); (worked_ns = cpu_time() - begin) < WORK_NS;) continue;
    sem_post(&done);
  } while (!starts_anew);
  return NULL;
}

static void *idle(__attribute__((unused)) void *argument) {
  pause();
  return NULL;
}

static pthread_t start(void *(*function)(void *)) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  if (pthread_create(&thread, &attributes, function, NULL) != 0) abort();
  return thread;
}

__attribute__((noipa)) void collect(void) {
  if (!has_worker) worker = start(work);
  sem_post(&wanted);
  sem_wait(&done);
  if (starts_anew) pthread_join(worker, NULL);
  has_worker = !starts_anew;
}

int main(__attribute__((unused)) int argc, char **argv) {
  sem_init(&wanted, 0, 0);
  sem_init(&done, 0, 0);
  starts_anew = strcmp(argv[1], "anew") == 0;
  has_worker = strcmp(argv[1], "early") == 0;
  if (has_worker) worker = start(work);
  for (int i = atoi(argv[2]); i > 0; i--) start(idle);
  puts("ready");
  fflush(stdout);
  getchar();
  for (int i = 0; i < COLLECTIONS; i++) {
    collect();
    printf("worked %ld\n", worked_ns);
  }
  return 0;
}
