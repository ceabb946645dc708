"""Collects in the way that the first argument names, and prints the CPU time of each collection."""

import gc
import mmap
import os
import sys
import tempfile
import time

case, disk_folder = sys.argv[1:]
PAGES = 2000


class Sleeper:
    """Sleeps for most of its pause, however slow the machine is at collecting."""

    def __init__(self):
        self.born = time.monotonic()

    def __del__(self):
        time.sleep(0.1 + 3 * (time.monotonic() - self.born))


class Toucher:
    def __init__(self):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        self.pages.madvise(mmap.MADV_RANDOM)

    def __del__(self):
        self.pages[::mmap.PAGESIZE]
        self.pages.close()


gc.disable()
sizes = {
    "small": 40_000,
    "medium": 500_000,
    "large": 3_000_000,
    "sleep": 100_000,
    # The time printed includes the probes' traps on either side of the pause. Under emulation they
    # can take tens of milliseconds, which must be a small part of it.
    "emulated": 250_000,
}
kept = [[] for _ in range(sizes.get(case, 0))]
file = tempfile.TemporaryFile(dir=disk_folder)
for _ in range(PAGES if case == "faults" else 0):
    os.write(file.fileno(), os.urandom(mmap.PAGESIZE))
os.fsync(file.fileno())
print("ready", flush=True)
sys.stdin.readline()
for _ in range(7):
    if case in ("sleep", "faults"):
        garbage = Sleeper() if case == "sleep" else Toucher()
        garbage.itself = garbage
        del garbage
    before = time.process_time_ns()
    gc.collect()
    print("cpu", time.process_time_ns() - before, flush=True)
os._exit(0)
