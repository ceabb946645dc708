"""Serves batches beside a model that each full collection walks, unless given `--freeze`."""

import gc
import random
import sys
import time

from common import log_pauses, work

WALK_SECONDS = 0.13
# A full collection then comes every 1.4 s: too seldom for their sum to be the fault.
BATCH_SECONDS = 0.016


def load() -> list[list[float]]:
    """Sized by the clock, so that the pauses are equally long on any machine."""
    weights = [random.random() for _ in range(1000)]
    rows = [list(weights) for _ in range(5000)]
    start = time.thread_time()
    gc.collect()
    wanted = int(len(rows) * WALK_SECONDS / (time.thread_time() - start))
    return rows[:wanted] + [list(weights) for _ in range(wanted - len(rows))]


model = load()
if "--freeze" in sys.argv:
    gc.freeze()
gc.collect()
log_pauses()
print("ready", flush=True)
due = time.monotonic()
while True:
    in_flight = []
    for _ in range(20):
        in_flight.append([[item] for item in range(1000)])
        due += BATCH_SECONDS
        while time.monotonic() < due:
            work()
