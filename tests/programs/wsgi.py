"""Answers each request with its PID and the count of a collection that is easy to recognise."""

import gc
import os


def application(_environ, start_response):
    gc.collect()
    gc.disable()
    for _ in range(4321):
        cycle = []
        cycle.append(cycle)
    del cycle
    answer = f"{os.getpid()} {gc.collect()}"
    gc.enable()
    start_response("200 OK", [])
    return [answer.encode()]
