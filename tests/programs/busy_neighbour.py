"""Has a finalizer wait for a thread that is no part of the collector, which logs its work."""

import gc
import sys
import threading
import time


def work():
    while time.thread_time() < 0.2:
        pass
    print("worked", time.thread_time_ns())


class Waiter:
    def __init__(self):
        self.itself = self

    def __del__(self):
        neighbour = threading.Thread(target=work)
        neighbour.start()
        neighbour.join()


gc.disable()
print("ready", flush=True)
sys.stdin.readline()
Waiter()
gc.collect(0)
