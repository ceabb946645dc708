"""Forks processes that take one CPU from each other while they collect. Each has a deep stack of
functions with names of its own, and logs that as the programs of tests/programs/stacks do."""

import gc
import os
import sys

PROCESSES, COLLECTIONS, DEPTH = 4, 100, 50


def collect() -> None:
    frames, frame = [], sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        frames.append(f"{frame.f_code.co_name}|{frame.f_code.co_filename}|{frame.f_lineno}")
    os.write(2, "\t".join(["explicit", *frames]).encode() + b"\n")
    for _ in range(COLLECTIONS):
        gc.collect(0)


gc.disable()
os.sched_setaffinity(0, {0})
gate, opener = os.pipe()
for number in range(PROCESSES):
    if os.fork() == 0:
        names = ["collect", *(f"f{number}_{depth}" for depth in range(DEPTH))]
        for callee, name in zip(names, names[1:]):
            exec(f"def {name}(): {callee}()")
        os.close(opener)
        os.read(gate, 1)
        globals()[names[-1]]()
        os._exit(0)
os.close(opener)
for _ in range(PROCESSES):
    os.wait()
