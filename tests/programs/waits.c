/* Waits in each kind of system call that a tracer can disturb, and prints how each wait ended.
 * A seccomp filter kills it if it calls restart_syscall.
 *
 *   waits threads MS   each wait has a thread, and a timeout of MS
 *   waits ignored MS   each has a process, which keeps getting signals that it ignores
 *   waits caught MS    the same, but one of those signals has a handler */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A socket's timeout is counted in ticks, and may end that much early. */
enum { TICK_MS = 20 };

static int timeout_ms;
static struct timespec timeout;

static volatile long collections;

__attribute__((noipa)) void collect(void) { collections++; }

static int socket_with(int option) {
  struct timeval time = {timeout.tv_sec, timeout.tv_nsec / 1000};
  int pair[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  setsockopt(pair[0], SOL_SOCKET, option, &time, sizeof time);
  return pair[0];
}

static long in_epoll_wait(void) {
  struct epoll_event event;
  return epoll_wait(epoll_create1(0), &event, 1, timeout_ms);
}

static long in_sigtimedwait(void) {
  sigset_t none;
  sigemptyset(&none);
  return sigtimedwait(&none, NULL, &timeout);
}

static long in_recv(void) {
  char byte;
  return recv(socket_with(SO_RCVTIMEO), &byte, 1, 0);
}

static long in_send(void) {
  static const char bytes[1024];
  int full = socket_with(SO_SNDTIMEO);
  while (send(full, bytes, sizeof bytes, MSG_DONTWAIT) > 0) continue;
  return send(full, bytes, sizeof bytes, 0);
}

static long in_nanosleep(void) { return nanosleep(&timeout, NULL); }

/* As sleep() does, it lets the kernel overwrite the request with the time left. */
static long in_sleep(void) {
  struct timespec left = timeout;
  return nanosleep(&left, &left);
}

static long in_poll(void) { return poll(NULL, 0, timeout_ms); }

static long in_futex(void) {
  int word = 0;
  return syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &timeout);
}

static struct wait {
  const char *name;
  long (*call)(void);
} waits[] = {
    {"epoll_wait", in_epoll_wait}, {"sigtimedwait", in_sigtimedwait},
    {"recv", in_recv},             {"send", in_send},
    {"nanosleep", in_nanosleep},   {"sleep", in_sleep},
    {"poll", in_poll},             {"futex", in_futex},
};
enum { WAITS = sizeof waits / sizeof *waits };

static long now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *report(void *argument) {
  const struct wait *wait = argument;
  long start = now_ms();
  const char *result = wait->call() < 0 ? strerrorname_np(errno) : "0";
  const char *when = now_ms() - start < timeout_ms - TICK_MS ? "early" : "in full";
  dprintf(STDOUT_FILENO, "%s: %s, %s\n", wait->name, result, when);
  return NULL;
}

static void forbid_restart_syscall(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
    abort();
}

static void nap(void) { ppoll(NULL, 0, &(struct timespec){0, 150000000}, NULL); }

/* The signals never end, so neither would a wait that began anew after each. */
static void wait_among_signals(struct wait *wait) {
  pid_t waiter = getpid(), sender = fork();
  while (sender == 0) {
    nap();
    if (kill(waiter, SIGWINCH) || kill(waiter, SIGHUP) || kill(waiter, SIGCONT)) _exit(0);
  }
  if (fork() == 0) {
    nap();
    _exit(0);
  }
  report(wait);
  kill(sender, SIGKILL);
  while (waitpid(-1, NULL, 0) > 0 || errno == EINTR) continue;
  _exit(0);
}

static void on_signal(int signal) { (void)signal; }

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  timeout_ms = atoi(argv[2]);
  timeout = (struct timespec){timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
  signal(SIGHUP, strcmp(argv[1], "caught") == 0 ? on_signal : SIG_IGN);
  forbid_restart_syscall();
  collect();
  if (strcmp(argv[1], "threads") == 0) {
    pthread_t threads[WAITS];
    for (int i = 0; i < WAITS; i++) pthread_create(&threads[i], NULL, report, &waits[i]);
    for (int i = 0; i < WAITS; i++) pthread_join(threads[i], NULL);
    return 0;
  }
  for (int i = 0; i < WAITS; i++)
    if (fork() == 0) wait_among_signals(&waits[i]);
  while (wait(NULL) > 0) continue;
  return 0;
}
