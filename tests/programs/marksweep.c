/* A small mark-and-sweep collector that keeps its own statistics: the time of each operation, and
 * the transitions between its phases. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define PROBED __attribute__((noipa))
enum { CELLS = 50000, ROOTS = 64, PHASES = 4, DEPTH = 4 };
enum phase { ALLOCATING, MARKING, SWEEPING, GROWING };

struct cell { struct cell *next; int marked, used; };
struct operation { const char *name; };

static struct cell heap[CELLS], *roots[ROOTS], *free_cells;
static int limit = CELLS / 10, phase = -1, depth;
static long transitions[PHASES][PHASES];
static long long begun[DEPTH];
static struct operation collecting = {"collect"}, marking = {"mark"}, sweeping = {"sweep"};

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

PROBED void timer_begin(struct operation *operation) {
  (void)operation;
  begun[depth++] = now();
}

PROBED void timer_end(struct operation *operation) {
  printf("operation %s %lld\n", operation->name, now() - begun[--depth]);
}

PROBED void enter_phase(int next) {
  if (phase >= 0) transitions[phase][next]++;
  phase = next;
}

PROBED void mark(void) {
  timer_begin(&marking);
  enter_phase(MARKING);
  for (int root = 0; root < ROOTS; root++)
    for (struct cell *cell = roots[root]; cell && !cell->marked; cell = cell->next) cell->marked = 1;
  timer_end(&marking);
}

/* Makes a few collections long. If all were alike, the longest would be those that an interrupt had
 * hit, maybe between this program's clock and a probe. */
static void finalize(void) {
  static int calls;
  if (++calls % 14 == 0)
    for (long long end = now() + 2000000; now() < end;) continue;
}

PROBED int sweep(void) {
  int freed = 0;
  timer_begin(&sweeping);
  enter_phase(SWEEPING);
  for (struct cell *cell = heap; cell < heap + limit; cell++) {
    if (!cell->marked) {
      *cell = (struct cell){.next = free_cells};
      free_cells = cell;
      freed++;
    }
    cell->marked = 0;
  }
  finalize();
  timer_end(&sweeping);
  return freed;
}

PROBED void finish_collection(void) { timer_end(&collecting); }

PROBED void empty_function(void) {}

/* Ends in a tail call. */
PROBED void collect(void) {
  timer_begin(&collecting);
  mark();
  if (sweep() < limit / 2 && limit < CELLS) {
    enter_phase(GROWING);
    limit += CELLS / 10;
  }
  enter_phase(ALLOCATING);
  finish_collection();
}

int main(void) {
  puts("ready");
  fflush(stdout);
  getchar();
  for (int i = 0; i < 1000000; i++) {
    while (!free_cells) collect();
    struct cell *cell = free_cells, **root = &roots[rand() % ROOTS];
    free_cells = cell->next;
    *cell = (struct cell){.next = rand() % 150 ? *root : NULL, .used = 1};
    *root = cell;
  }
  for (int from = 0; from < PHASES; from++)
    for (int to = 0; to < PHASES; to++)
      if (transitions[from][to]) printf("transition %d %d %ld\n", from, to, transitions[from][to]);
  return 0;
}
