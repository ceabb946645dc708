/* Preloaded, it fails each read beyond a file's first page while the file FAIL_WHILE exists, as a
 * disk or a file server may for a while. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread64(int file, void *buffer, size_t bytes, off64_t offset) {
  if (offset >= 4096 && access(getenv("FAIL_WHILE"), F_OK) == 0) {
    errno = EIO;
    return -1;
  }
  return syscall(SYS_pread64, file, buffer, bytes, offset);
}
