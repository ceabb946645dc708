"""From a second thread, runs the command in its arguments five times (`spawn`), or prints how often
it has collected and becomes that command (`exec`)."""

import gc
import os
import subprocess
import sys
import threading

how, *command = sys.argv[1:]


def spawn() -> None:
    for _ in range(5):
        subprocess.run(command, check=True)


def become() -> None:
    gc.disable()
    print(sum(generation["collections"] for generation in gc.get_stats()), flush=True)
    os.execv(command[0], command)


thread = threading.Thread(target={"spawn": spawn, "exec": become}[how])
thread.start()
thread.join()
