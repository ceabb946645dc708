"""Keeps items in a queue: see tests/src/keeper.rs. They lie in the heap, or in a mapped file."""

import collections
import mmap
import os
import sys
import tempfile
import time

place = sys.argv[1]
rate, first, most = map(int, sys.argv[2:])
queue: collections.deque[list[bytes]] = collections.deque(maxlen=most)
start, made = time.monotonic(), 0
with tempfile.TemporaryFile(dir=".") as file:
    file.truncate(1 << 30 if place == "mapped" else 1)
    mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
while True:
    while made < first + (time.monotonic() - start) * rate:
        if place == "mapped":
            mapped.seek(made << 10)
            mapped.read_byte()
        else:
            queue.append([made.to_bytes(4, "big") * 225])
        made += 1
    for _ in range(30):
        cycle: list[object] = []
        cycle.append(cycle)
    if os.path.exists("measure"):
        os.remove("measure")
        kept = sum(sys.getsizeof(item) + sys.getsizeof(item[0]) for item in queue)
        print("live", kept, flush=True)
    time.sleep(0.01)
