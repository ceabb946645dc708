"""The least that a tracer must do: send the time of each probe through a ring buffer.

It reads nothing of the process whose PID it is given, and nobody reads the buffer.
"""

import select
import sys

from bcc import BPF, USDT  # type: ignore

PROGRAM = """
BPF_RINGBUF_OUTPUT(times, 4096);

int send_time(void *context) {
    u64 time = bpf_ktime_get_ns();
    times.ringbuf_output(&time, sizeof time, BPF_RB_NO_WAKEUP);
    return 0;
}
"""

probes = USDT(pid=int(sys.argv[1]))
for probe in ("gc__start", "gc__done"):
    probes.enable_probe(probe, "send_time")
attached = BPF(text=PROGRAM, usdt_contexts=[probes])
select.poll().poll()
