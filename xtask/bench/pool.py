"""A pool of idle workers. For each number on stdin, it replaces that many each second from then on.

Its arguments are the size, and `fork` or `exec` for how a worker starts.
"""

import collections
import os
import select
import signal
import sys
import time


def start_worker() -> int:
    if sys.argv[2] == "exec":
        idle = [sys.executable, "-ISc", "import _signal; _signal.pause()"]
        return os.posix_spawn(sys.executable, idle, os.environ)
    pid = os.fork()
    if pid == 0:
        signal.pause()
    return pid


def end_oldest() -> None:
    pid = workers.popleft()
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


workers = collections.deque(start_worker() for _ in range(int(sys.argv[1]) - 1))
rate, due = 0, time.monotonic()
while True:
    if not select.select([sys.stdin], [], [], max(0, due - time.monotonic()) if rate else None)[0]:
        end_oldest()
        workers.append(start_worker())
        due += 1 / rate
    elif line := sys.stdin.readline():
        rate, due = int(line), time.monotonic()
        print("done", flush=True)
    else:
        break
while workers:
    end_oldest()
