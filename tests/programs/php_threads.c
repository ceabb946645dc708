/* Takes a number and a script, and runs that script in so many threads at once, as FrankenPHP does.
 * With several, it says `ready` and waits in their place. */
#include <pthread.h>
#include <sapi/embed/php_embed.h>

enum { MAX_THREADS = 8 };

static void *serve(void *script) {
  (void)ts_resource(0);
  php_request_startup();
  zend_eval_string("define('STDIN', fopen('php://stdin', 'r'));"
                   "define('STDERR', fopen('php://stderr', 'w'));"
                   "ini_set('memory_limit', -1);",
                   NULL, "start");
  zend_file_handle file;
  zend_stream_init_filename(&file, script);
  php_execute_script(&file);
  return NULL;
}

int main(int argc, char **argv) {
  int count = argc == 3 ? atoi(argv[1]) : 0;
  if (count < 1 || count > MAX_THREADS || php_embed_init(0, NULL) != SUCCESS) return 1;
  if (count > 1) {
    puts("ready");
    fflush(stdout);
    getchar();
  }
  pthread_t threads[MAX_THREADS];
  for (int n = 0; n < count; n++) pthread_create(&threads[n], NULL, serve, argv[2]);
  for (int n = 0; n < count; n++) pthread_join(threads[n], NULL);
  return 0;
}
