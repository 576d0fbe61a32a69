"""The sum of a profile's lines, against the time of a call that is not profiled."""

import sys
import time
from statistics import median

import workloads

import retrograd as rg


def seconds_of(call):
    for _ in range(3):  # until it has its shortcut
        call()
    found, end = [], time.perf_counter() + 1.0
    while (start := time.perf_counter()) < end:
        call()
        found.append(time.perf_counter() - start)
    return median(found)


for name in sys.argv[1:] or workloads.WRT:
    f, wrt = getattr(workloads, name), workloads.WRT[name]
    args = getattr(workloads, f"{name}_inputs")("full")
    report, gradient = rg.explain(f, *args, argnums=wrt, profile=True), rg.grad(f, wrt)
    lines = sum(row.forward_seconds + row.reverse_seconds for row in report.profile)
    plain = seconds_of(lambda: gradient(*args))  # noqa: B023
    print(f"{name:6} lines {lines * 1e3:6.1f} ms, call {plain * 1e3:6.1f} ms: {lines / plain:.2f}")
