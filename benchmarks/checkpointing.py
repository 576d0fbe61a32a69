"""A long wave simulation under a memory budget, beside the same with no budget."""

import resource
import sys

import numpy as np
import workloads
from timing import medians

import retrograd as rg

STEPS, BUDGET = 2000, "64MB"


def main():
    vel, source, observed, row, dt = workloads.wave_inputs("full")
    args = vel, np.resize(source, STEPS), np.resize(observed, (STEPS, len(vel))), row, dt
    budgeted, plain = rg.grad(workloads.wave, memory=BUDGET), rg.grad(workloads.wave)
    got = budgeted(*args)
    budgeted(*args)
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak = kilobytes / (1e6 if sys.platform == "darwin" else 1e3)
    error = np.abs(got - plain(*args)).max() / np.abs(got).max()
    within, without = medians(lambda: budgeted(*args), lambda: plain(*args), rounds=5)
    print(f"wave, {STEPS} steps, memory={BUDGET!r}: process {peak:.0f} MB, difference {error:.0e}")
    print(f"{1e3 * within:.0f} ms against {1e3 * without:.0f} ms: {within / without:.2f}x the time")


if __name__ == "__main__":
    main()
