"""Replaces the trees of a forest, and prints the collector's CPU time and its own."""

import gc
import sys
import time

collector_ns = 0


def note(phase: str, _: object) -> None:
    global collector_ns
    collector_ns += time.thread_time_ns() * (1 if phase == "stop" else -1)


def grow(depth: int) -> list[object]:
    return [grow(depth - 1), grow(depth - 1)] if depth else []


forest: list[object] = [None] * 300
gc.callbacks.append(note)
print("ready", flush=True)
sys.stdin.readline()
collector_ns, start_ns, n = 0, time.process_time_ns(), 0
while time.process_time_ns() - start_ns < 1e9:
    forest[n % len(forest)] = grow(10)
    n += 1
print("done", collector_ns, time.process_time_ns() - start_ns, flush=True)
sys.stdin.readline()
