"""Allocates gently until stdin closes."""

import select
import sys

print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0.01)[0]:
    for _ in range(30):
        cycle: list[object] = []
        cycle.append(cycle)
