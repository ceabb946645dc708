// Stands in for a build of PHP in which ugc cannot find the counters.
// It makes calls that collect 0, 1 and 2 objects.

#include <stdio.h>

static _Thread_local int collected;

__attribute__((noipa)) int zend_gc_collect_cycles(void) { return collected++; }

int main(void) {
    puts("ready");
    fflush(stdout);
    getchar();
    for (int i = 0; i < 3; i++) {
        zend_gc_collect_cycles();
    }
    return 0;
}
