"""For each number on stdin, has that many collections, which a finalizer makes last 120 ms."""

import gc
import sys
import time


class Slow:
    def __init__(self) -> None:
        self.cycle = self

    def __del__(self) -> None:
        time.sleep(0.12)


gc.disable()
for line in sys.stdin:
    for _ in range(int(line)):
        Slow()
        gc.collect(0)
    print("done", flush=True)
