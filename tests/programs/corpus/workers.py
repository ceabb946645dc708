"""Ten workers, of which one gets all the work. THRESHOLD is the collector's."""

import gc
import os
import signal
import time

from common import leave_cycles, log_pauses, work

COLUMNS = [f"column {number}" for number in range(1000)]

for _ in range(9):
    if os.fork() == 0:
        signal.pause()

gc.set_threshold(int(os.environ["THRESHOLD"]))
log_pauses()
print("ready", flush=True)
while True:
    table = [list(COLUMNS) for _ in range(1500)]
    leave_cycles()
    del table
    work()
    time.sleep(0.008)
