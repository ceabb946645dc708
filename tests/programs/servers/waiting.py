"""A WSGI application that answers after `?wait=MS`."""

import time
from collections.abc import Callable
from typing import Any


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    time.sleep(int(environ["QUERY_STRING"].removeprefix("wait=") or 0) / 1000)
    start_response("200 OK", [])
    return [b"ok"]
