// A library to preload. While the file $STEPPED exists, the system's clock is an hour ahead for this
// process alone. That is also how a suspend looks, since the monotonic clock stands still in one.
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
  int result = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_REALTIME && access(getenv("STEPPED"), F_OK) == 0) {
    time->tv_sec += 3600;
  }
  return result;
}
