"""Prints the number of each signal that it gets, other than those of job control."""

import os
import signal

awaited = signal.valid_signals() - {signal.SIGTSTP, signal.SIGCONT}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
signal.signal(signal.SIGTSTP, signal.SIG_IGN)
print("ready", os.getpid(), flush=True)
while (number := signal.sigwaitinfo(awaited).si_signo) != signal.SIGTERM:
    print("signal", int(number), flush=True)
