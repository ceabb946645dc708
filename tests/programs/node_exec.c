/* Loaded as an addon, it makes Node start again with large pages for code. Node 20 has no exec. */
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void restart(void) {
  execl("/proc/self/exe", "node", "--use-largepages=on", "-e", getenv("SCRIPT"), (char *)NULL);
}
