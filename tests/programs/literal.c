/* Names a collection by a literal that it never touches, so a tracer must read that from the file.
 * After the line `stall`, each read of the file waits, as on a dead mount, until the line `resume`.
 * The line `collect N` collects N times. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE_BYTES = 1 << 16 };

static const char name[PAGE_BYTES] __attribute__((aligned(PAGE_BYTES))) = "untouched";
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static int reads;
static volatile int work;

__attribute__((noipa)) void collect(const char *what) { work += what != NULL; }

static void *allow_reads(void *unused) {
  struct fanotify_event_metadata event;
  while (read(reads, &event, sizeof event) == sizeof event) {
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    struct fanotify_response response = {event.fd, FAN_ALLOW};
    if (write(reads, &response, sizeof response) < 0) break;
    close(event.fd);
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  reads = fanotify_init(FAN_CLASS_CONTENT, O_RDONLY);
  if (fanotify_mark(reads, FAN_MARK_ADD, FAN_ACCESS_PERM, AT_FDCWD, "/proc/self/exe") != 0 ||
      pthread_create(&thread, NULL, allow_reads, NULL) != 0) {
    perror("cannot watch the reads of this file");
    return 1;
  }
  char line[32];
  while (puts("ready"), fflush(stdout), fgets(line, sizeof line, stdin)) {
    if (strcmp(line, "stall\n") == 0) pthread_mutex_lock(&gate);
    else if (strcmp(line, "resume\n") == 0) pthread_mutex_unlock(&gate);
    else {
      /* The kernel may have mapped the page along with its neighbours. */
      madvise((void *)name, sizeof name, MADV_DONTNEED);
      for (int count = atoi(line + strlen("collect")); count > 0; count--) collect(name);
    }
  }
  return 0;
}
