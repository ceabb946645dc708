"""An ASGI application that leaks 2 MiB a second, from when it is first asked to."""

import threading
import time

kept = []


def leak():
    start = time.monotonic()
    while True:
        time.sleep(0.05)
        while len(kept) < (time.monotonic() - start) * 32:
            kept.append(b"x" * 65536)


async def application(scope, _receive, send):
    if scope["query_string"] == b"leak" and not kept:
        kept.append(b"")
        threading.Thread(target=leak, daemon=True).start()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"ok"})
