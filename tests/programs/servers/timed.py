"""A WSGI application that measures its own GC time in each request, and gunicorn's settings for it.

`?pause=MS` makes a collection of that length, and `?wait=MS` waits as for a downstream call.
"""

import gc
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

from gunicorn.glogging import Logger

# gunicorn's own format for the time has only whole seconds.
Logger.access_fmt = "%(created).3f,%(message)s"
access_log_format = "%(L)s,%(p)s,%({gc_seconds}e)s"
accesslog = "requests.csv"

# So the master never pauses, and a worker only where a request says so.
gc.disable()
gc_seconds = 0.0


class Garbage:
    """Makes its collection long without using a CPU, so that many workers can pause at once."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.cycle = self

    def __del__(self) -> None:
        time.sleep(self.seconds)


def time_collection(phase: str, _info: dict[str, int]) -> None:
    global gc_seconds
    gc_seconds += time.monotonic() if phase == "stop" else -time.monotonic()


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    gc.callbacks[:] = [time_collection]
    before = gc_seconds
    query = {name: int(ms) / 1000 for name, ms in parse_qsl(environ["QUERY_STRING"])}
    if "pause" in query:
        Garbage(query["pause"])
        gc.collect(0)
    time.sleep(query.get("wait", 0))
    environ["gc_seconds"] = f"{gc_seconds - before:.6f}"
    start_response("200 OK", [])
    return [b"ok"]
