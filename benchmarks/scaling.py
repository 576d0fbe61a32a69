"""Each workload's gradient at ten times the job: with more steps, and with more in each step.

A ratio is the growth of the time or of the peak memory over that of the job, so 1 is linear.
"""

import argparse
import tracemalloc
from functools import partial

import numpy as np
import workloads
from timing import medians

import retrograd as rg
from retrograd.runtime.memory import measure_peak

GROWTH = 10
WITHOUT_STEPS = {"march"}


def peak_bytes(run):
    """Of the arrays that compiled code makes, and of those that NumPy makes for it."""
    tracemalloc.start()
    with measure_peak() as compiled:
        gradient = run()
    _, python = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert all(np.isfinite(part).all() for part in gradient)
    return compiled.bytes + python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(workloads.WRT))
    for name in parser.parse_args().names:
        gradient = rg.grad(getattr(workloads, name), workloads.WRT[name])
        inputs = getattr(workloads, f"{name}_inputs")
        for size in ["wider"] if name in WITHOUT_STEPS else ["longer", "wider"]:
            runs = [partial(gradient, *inputs(each)) for each in ("full", size)]
            quick, slow = medians(*runs, rounds=5)
            small, large = map(peak_bytes, runs)
            print(
                f"{name:6} {size:6}",
                f"{1e3 * quick:5.0f} to {1e3 * slow:5.0f} ms: {slow / quick / GROWTH:.2f}x;",
                f"{small / 1e6:7.2f} to {large / 1e6:7.2f} MB: {large / small / GROWTH:.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
