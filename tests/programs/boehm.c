/* Allocates with Boehm's collector, and prints how often that collected. */
#include <gc.h>
#include <stdio.h>

int main(void) {
  GC_INIT();
  puts("ready");
  fflush(stdout);
  getchar();
  GC_word before = GC_get_gc_no();
  for (int i = 0; i < 200000; i++) GC_MALLOC(100);
  printf("collections %lu\n", GC_get_gc_no() - before);
  return 0;
}
