"""For each number on stdin, collects that many times, and never otherwise."""

import gc
import sys

gc.disable()
for line in sys.stdin:
    for _ in range(int(line)):
        gc.collect(0)
    print("done", flush=True)
