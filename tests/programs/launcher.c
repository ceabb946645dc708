/* Loads Python from LIBRARY, as an embedding server does. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
  if (!library) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  int (*python)(int, char **) = dlsym(library, "Py_BytesMain");
  return python(argc, argv);
}
