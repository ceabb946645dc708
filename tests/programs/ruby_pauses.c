/* Logs each pause that marks, from the events that only C may hook, to the file $PAUSE_LOG: its
 * cycle, its nanoseconds, and whether it does nothing but go on with marking. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef unsigned long VALUE;
VALUE rb_tracepoint_new(VALUE thread, unsigned events, void (*hook)(VALUE, void *), void *data);
VALUE rb_tracepoint_enable(VALUE tracepoint);
VALUE rb_gc_latest_gc_info(VALUE key);
VALUE rb_gc_count(void);
VALUE rb_id2sym(VALUE id);
VALUE rb_intern(const char *name);
void rb_gc_register_mark_object(VALUE object);

enum { GC_ENTER = 0x2000000, GC_EXIT = 0x4000000 };

static FILE *log_file;
static VALUE state, marking, cycle_at_entry;
static int was_marking;
static long entered;

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void enters(__attribute__((unused)) VALUE tracepoint, __attribute__((unused)) void *data) {
  was_marking = rb_gc_latest_gc_info(state) == marking;
  cycle_at_entry = rb_gc_count();
  entered = now();
}

static void exits(__attribute__((unused)) VALUE tracepoint, __attribute__((unused)) void *data) {
  long duration = now() - entered;
  if (!was_marking && rb_gc_count() == cycle_at_entry) return;
  int is_step = was_marking && rb_gc_latest_gc_info(state) == marking;
  fprintf(log_file, "%lu %ld %d\n", rb_gc_count(), duration, is_step);
  fflush(log_file);
}

static void hook(unsigned event, void (*function)(VALUE, void *)) {
  VALUE tracepoint = rb_tracepoint_new(0, event, function, NULL);
  rb_gc_register_mark_object(tracepoint);
  rb_tracepoint_enable(tracepoint);
}

void Init_ruby_pauses(void) {
  state = rb_id2sym(rb_intern("state"));
  marking = rb_id2sym(rb_intern("marking"));
  /* The first call allocates, which a hook must not. */
  rb_gc_latest_gc_info(state);
  log_file = fopen(getenv("PAUSE_LOG"), "w");
  hook(GC_ENTER, enters);
  hook(GC_EXIT, exits);
}
