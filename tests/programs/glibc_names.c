/* What a JVM that was built for glibc needs beyond musl, so that it can run on musl. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void *__rawmemchr(const void *bytes, int byte) { return memchr(bytes, byte, (size_t)-1 / 2); }
void *__sched_cpualloc(size_t count) { return calloc((count + 63) / 64, 8); }
void __sched_cpufree(void *set) { free(set); }
char *__strdup(const char *text) { return strdup(text); }
char *__strtok_r(char *text, const char *marks, char **rest) { return strtok_r(text, marks, rest); }
int malloc_trim(__attribute__((unused)) size_t pad) { return 0; }

void *dlvsym(void *library, const char *name, __attribute__((unused)) const char *version) {
  return dlsym(library, name);
}
