"""The plain values of the six workloads in retrograd and Numba.

A ratio is retrograd's median time over the faster of Numba's serial and parallel ones.
"""

import math
import statistics
import sys
from functools import partial

import workloads
from timing import medians_apart, seconds_of

import retrograd as rg

TOOLS = ("retrograd", "numba serial", "numba parallel")


def measure(tool, name):
    compile_ = rg.jit
    if tool != "retrograd":
        import numba

        workloads.prange = numba.prange
        compile_ = numba.njit(parallel=tool == "numba parallel")
    run = partial(compile_(getattr(workloads, name)), *getattr(workloads, f"{name}_inputs")("full"))
    value = run()
    return seconds_of(run, 15), value


def main():
    ratios = {}
    for name in sys.argv[1:] or workloads.WRT:
        times, values = medians_apart(measure, TOOLS, name)
        assert all(
            math.isclose(each, values["retrograd"], rel_tol=1e-8) for each in values.values()
        )
        ours, *theirs = times.values()
        ratios[name] = ours / min(theirs)
        print(f"{name:6}", *(f"{tool} {1e3 * t:5.1f} ms" for tool, t in times.items()), flush=True)
    mean = statistics.geometric_mean(ratios.values())
    print(*(f"{name} {ratio:.2f}x," for name, ratio in ratios.items()), f"mean {mean:.2f}x")


if __name__ == "__main__":
    main()
