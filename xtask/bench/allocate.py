"""For each number on stdin, allocates that many cycles, keeping the latest."""

import sys

kept: list[object] = [None] * 10_000
for line in sys.stdin:
    for i in range(int(line)):
        cycle: list[object] = [str(i)]
        cycle.append(cycle)
        kept[i % len(kept)] = cycle
    print("done", flush=True)
