"""Times short collections among 1,000 idle threads, in turns with a twin that is not traced.

They share a CPU, so a change in the machine's speed affects both alike.
"""

import gc
import os
import sys
import threading
import time


def time_collection(who):
    young = [[] for _ in range(500)]
    begin = time.perf_counter_ns()
    gc.collect(0)
    os.write(1, f"{who} {time.perf_counter_ns() - begin}\n".encode())
    del young


gc.disable()
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
(twins_turn, to_twin), (own_turn, from_twin) = os.pipe(), os.pipe()
if os.fork() == 0:
    os.close(to_twin)
    while os.read(twins_turn, 1):
        time_collection("untraced")
        os.write(from_twin, b".")
    os._exit(0)

threading.stack_size(1 << 16)
never = threading.Event()
for _ in range(1000):
    threading.Thread(target=never.wait).start()
print("ready", flush=True)
sys.stdin.readline()
for _ in range(200):
    time_collection("traced")
    os.write(to_twin, b".")
    os.read(own_turn, 1)
os._exit(0)
