/* Collects under a seccomp filter that kills it for any system call but read, write and exit.
 * With an argument it collects on a second thread, after the first has exited. */
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile long collections;

__attribute__((noipa)) void collect(void) { collections++; }

static void *work(void *unused) {
  char byte;
  if (write(1, "ready\n", 6) != 6) return unused;
  while (read(0, &byte, 1) == 1)
    for (int i = 0; i < 100; i++) collect();
  syscall(SYS_exit, 0);
  return unused;
}

int main(int argc, char **argv) {
  pthread_t thread;
  if (argc > 1) {
    pthread_create(&thread, NULL, work, argv);
    pthread_exit(NULL);
  }
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) || work(NULL);
}
