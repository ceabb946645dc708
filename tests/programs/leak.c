/* Leaks memory if it is given an argument. */
#include <stdlib.h>

static void *volatile block;

int main(int argc, char **argv) {
  (void)argv;
  for (int count = 0; count < 100; count++) {
    block = malloc(64);
    if (argc == 1) {
      free(block);
    }
  }
  return 0;
}
