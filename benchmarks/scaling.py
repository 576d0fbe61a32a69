"""Gradients at ten times the job. A ratio is the growth of a cost over the job's, so 1 is linear.

The costs are CPU time and peak memory. The workloads grow in two ways: with more steps, and with
more in each step. The programs of `scaling_jobs.py` grow with their argument, in each tier.
"""

import argparse
import os
import time
import tracemalloc
from functools import partial
from unittest import mock

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, which counts as CPU time

import numpy as np
import scaling_jobs
import workloads

import retrograd as rg
from retrograd.runtime.memory import measure_peak

GROWTH = 10
ROUNDS = 3
WITHOUT_STEPS = {"march"}


def cpu_seconds(run):
    start = time.process_time()
    run()
    return time.process_time() - start


def peak_bytes(run):
    """The peak of what compiled code allocates, plus that of Python and NumPy."""
    tracemalloc.start()
    with measure_peak() as compiled:
        gradient = run()
    _, python = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert all(np.isfinite(part).all() for part in gradient)
    return compiled.bytes + python


def compare(name, way, *runs):
    runs[0]()  # compiles
    turns = [list(map(cpu_seconds, runs)) for _ in range(ROUNDS)]
    (quick, slow), (small, large) = np.median(turns, 0), map(peak_bytes, runs)
    print(
        f"{name:15} {way:11}",
        f"{1e3 * quick:6.1f} to {1e3 * slow:5.0f} ms: {slow / quick / GROWTH:.2f}x;",
        f"{small / 1e6:7.2f} to {large / 1e6:7.2f} MB: {large / small / GROWTH:.2f}x",
        flush=True,
    )


def grow_workload(name):
    gradient = rg.grad(getattr(workloads, name), workloads.WRT[name])
    inputs = getattr(workloads, f"{name}_inputs")
    for size in ["wider"] if name in WITHOUT_STEPS else ["longer", "wider"]:
        compare(name, size, *(partial(gradient, *inputs(each)) for each in ("full", size)))


def grow_job(job, size, tier):
    gradient = rg.grad(job, (0,), fallback=tier == "interpreted")
    inputs = (np.random.default_rng(0).uniform(0.1, 0.9, n) for n in (size, GROWTH * size))
    compare(job.__name__, tier, *(partial(gradient, x) for x in inputs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of workloads, jobs or tiers; all by default")
    names = set(parser.parse_args().names)
    for name in workloads.WRT:
        if not names or name in names:
            grow_workload(name)
    for tier, jobs, settings in (
        ("compiled", scaling_jobs.COMPILED, {}),
        ("interpreted", scaling_jobs.INTERPRETED, {"RETROGRAD_DISABLE_JIT": "1"}),
    ):
        with mock.patch.dict(os.environ, settings):
            for job, size in jobs.items():
                if not names or names & {tier, job.__name__}:
                    grow_job(job, size, tier)


if __name__ == "__main__":
    main()
