/* Preloaded, it moves the program's code to anonymous memory before main, as the libraries for large
 * pages do. With LINGER in the environment, it first waits for a byte on stdin. */
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void move(char *code, size_t bytes) {
  char *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(copy, code, bytes);
  if (mprotect(copy, bytes, PROT_READ | PROT_EXEC) != 0) abort();
  if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, code) != code) abort();
}

/* The first object that the loader lists is the program. */
static int move_first(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size, (void)unused;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    size_t start = object->dlpi_addr + segment->p_vaddr, before = start % getpagesize();
    if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
      move((char *)(start - before), before + segment->p_memsz);
  }
  return 1;
}

__attribute__((constructor)) static void start(void) {
  char byte;
  if (getenv("LINGER") && (write(1, "lingering\n", 10) != 10 || read(0, &byte, 1) != 1)) abort();
  dl_iterate_phdr(move_first, NULL);
}
