"""The least that a tracer must do: send the time of each probe through a ring buffer.

It reads nothing of the process whose PID it is given, and nobody reads the buffer.
"""

import select
import sys

from bcc import BPF, USDT  # type: ignore

RING = "BPF_RINGBUF_OUTPUT(times, 4096);"
HANDLER = """
int on_%s(void *context) {
    u64 time = bpf_ktime_get_ns();
    times.ringbuf_output(&time, sizeof time, BPF_RB_NO_WAKEUP);
    return 0;
}
"""

probes, program = USDT(pid=int(sys.argv[1])), RING
for probe in ("gc__start", "gc__done"):
    probes.enable_probe(probe, f"on_{probe}")
    program += HANDLER % probe
attached = BPF(text=program, usdt_contexts=[probes])
select.poll().poll()
