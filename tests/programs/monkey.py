"""Collects in both Python and SpiderMonkey. Takes the folder that holds pythonmonkey.

SpiderMonkey logs the collections of the work after the line `go` on stderr. Python's are on stdout.
"""

import gc
import importlib.util
import os
import sys
from pathlib import Path


def load_engine(folder):
    """The package around the engine needs modules from npm, and the engine does not."""
    path = os.path.join(folder, "pythonmonkey", "pythonmonkey.so")
    spec = importlib.util.spec_from_file_location("pythonmonkey", path)
    engine = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(engine)
    return engine


def log(phase, info):
    if phase == "stop":
        print("generation", info["generation"], flush=True)


def main():
    engine = load_engine(sys.argv[1])
    gc.disable()
    print("ready", flush=True)
    sys.stdin.readline()
    print("go", file=sys.stderr, flush=True)

    gc.callbacks.append(log)
    engine.eval(Path(__file__).with_name("tenure.js").read_text())
    for generation in (0, 1, 2):
        gc.collect(generation)
    engine.collect()
    # Python's last collections, at shutdown, would reach no callback.
    os._exit(0)


main()
