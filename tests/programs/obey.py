"""Runs each line of stdin as Python, and then prints `done`. It collects only when told to."""

import gc
import os
import sys

gc.disable()
print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
os._exit(0)
