"""Allocates under PyPy, and prints what gc.hooks said. With `forever` it never stops."""

import gc
import itertools
import os
import sys


def allocate(rounds):
    kept = [None] * 500
    for i in rounds:
        kept[i % len(kept)] = [(i, [n]) for n in range(1000)]


gc.collect()
print("ready", flush=True)
if "forever" in sys.argv:
    allocate(itertools.count())
sys.stdin.readline()

# One call of a hook tells of all collections since the last: how many, and their seconds.
calls = []
gc.hooks.on_gc_minor = lambda stats: calls.append(("minor", stats.count, stats.duration))
gc.hooks.on_gc_collect_step = lambda stats: calls.append(("major", stats.count, stats.duration))
allocate(range(3000))
# This leaves the nursery empty, with room for all that follows.
gc.collect()
for call in calls:
    print(*call)
sys.stdout.flush()
os._exit(0)
