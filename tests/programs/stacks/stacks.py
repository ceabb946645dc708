"""Collects from many kinds of frame, and logs its own stack at each collection."""
import asyncio
import gc
import importlib
import os
import sys
import tempfile
import threading

asking = threading.local()
logged = []


def log(phase, _):
    if phase == "start":
        frames, frame = [], sys._getframe().f_back
        while frame:
            frames.append(f"{frame.f_code.co_name}|{frame.f_code.co_filename}|{frame.f_lineno}")
            frame = frame.f_back
        kind = "explicit" if getattr(asking, "now", False) else "automatic"
        logged.append(kind)
        os.write(2, "\t".join([kind, *frames]).encode() + b"\n")


def collect():
    asking.now = True
    gc.collect()
    asking.now = False


def generator():
    yield collect()


async def coroutine():
    await asyncio.sleep(0)
    collect()


class Built:
    def __init__(self, now):
        if now:
            collect()


def größe_大小():
    collect()


def recurse(depth):
    return recurse(depth - 1) if depth else collect()


def allocate():
    kept, enough = [], len(logged) + 5
    gc.enable()
    while len(logged) < enough:
        kept.append([])
    gc.disable()


def main(folder):
    collect()
    list(generator())
    asyncio.run(coroutine())
    sorted([1], key=lambda _: collect())
    # Once the call is specialised, Python puts a frame of its own below __init__.
    for n in range(100):
        Built(n == 99)
    größe_大小()
    recurse(100)
    thread = threading.Thread(target=recurse, args=[3])
    thread.start()
    thread.join()
    # Each of these is freed at once, and the next takes its addresses.
    for n in range(40):
        exec(compile("\n" * n + f"def f{n}():\n collect()\nf{n}()", f"<made {n}>", "exec"))
    with open(f"{folder}/fleeting.py", "w") as module:
        module.write("import __main__\n" + "x = [1, 2]\n" * 400 + "__main__.collect()\n")
    sys.path.append(folder)
    importlib.import_module("fleeting")
    allocate()


gc.disable()
gc.callbacks.append(log)
print("ready", flush=True)
sys.stdin.readline()
with tempfile.TemporaryDirectory() as folder:
    main(folder)
collect()
os._exit(0)
