/* Preloaded, it keeps a program before its main until a byte comes on stdin. */
#include <unistd.h>

__attribute__((constructor)) static void linger(void) {
  char byte;
  if (write(1, "lingering\n", 10) != 10 || read(0, &byte, 1) != 1) _exit(1);
}
