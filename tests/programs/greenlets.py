"""Leaves each collection for another stack, from a finalizer, and comes back to finish it."""

import ctypes
import gc
import os
import sys

import greenlet

switches = 0


class Switcher:
    def __del__(self):
        global switches
        switches += 1
        main.switch()


def collect():
    garbage = Switcher()
    garbage.itself = garbage
    del garbage
    ctypes.pythonapi.PyGC_Collect()


gc.set_threshold(0)
main = greenlet.getcurrent()
print("ready", flush=True)
sys.stdin.readline()
for _ in range(200):
    collector = greenlet.greenlet(collect)
    collector.switch()
    sorted(range(1000), key=str)
    collector.switch()
print(f"switched {switches} times", flush=True)
os._exit(0)
