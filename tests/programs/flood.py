"""Floods with short collections until stdin has a line or ends, with a long one every half second.

It logs each long one as it ends, with the time and the number of short ones so far.
"""

import gc
import select
import sys
import time

gc.disable()
kept = [[number] for number in range(1_000_000)]
gc.collect()
print("ready", flush=True)
sys.stdin.readline()
short = 0
while not select.select([sys.stdin], [], [], 0)[0]:
    for _ in range(50):
        for _ in range(100):
            gc.collect(0)
        short += 100
        time.sleep(0.01)
    gc.collect()
    print("long", time.time_ns(), short, flush=True)
print("stopped", short, flush=True)
sys.stdin.read()
