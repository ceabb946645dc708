"""For each number on stdin, allocates that many cycles, keeping the latest.

An argument gives a number of idle threads to start first.
"""

import sys
import threading

threading.stack_size(1 << 17)
for _ in range(int(sys.argv[1]) if sys.argv[1:] else 0):
    threading.Thread(target=threading.Event().wait, daemon=True).start()

kept: list[object] = [None] * 10_000
for line in sys.stdin:
    for i in range(int(line)):
        cycle: list[object] = [str(i)]
        cycle.append(cycle)
        kept[i % len(kept)] = cycle
    print("done", flush=True)
