/* Collects before it has made any system call, in its own code and in a library's. */
#include <stdlib.h>

__attribute__((noipa)) void collect(void) { srand(1); }

int main(void) {
  for (int i = 0; i < 3; i++) collect();
  return 0;
}
