"""Times first calls, each in a fresh process, beside Numba's compilation of mpm's parallel value.

python benchmarks/compile_time.py [--quick]

The times are CPU seconds, summed over threads. `--quick` leaves out the longest kernel.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import generated


def seconds(function, *args):
    start = time.process_time()
    function(*args)
    return time.process_time() - start


def importing(name):
    return seconds(__import__, name)


def numba_mpm():
    import numba
    import workloads

    workloads.prange = numba.prange
    return seconds(numba.njit(parallel=True)(workloads.mpm), *workloads.mpm_inputs("tiny"))


def our_mpm():
    import workloads

    import retrograd as rg

    gradient = rg.value_and_grad(workloads.mpm, workloads.WRT["mpm"])
    return seconds(gradient, *workloads.mpm_inputs("tiny"))


def our_kernel(statements, folder):
    import retrograd as rg

    kernel, args = generated.load(statements, Path(folder))
    return seconds(rg.value_and_grad(kernel, (0, 1)), *args)


def our_robot():
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    import numpy as np
    from walking_robot import Robot, cost

    import retrograd as rg

    return seconds(rg.grad(cost), np.zeros((3, 21)), Robot(5))


def afresh(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *args).result()


def show(name, ours, theirs, peer):
    print(f"{name:26} {ours:6.2f} s   {ours / theirs:5.2f}x {peer} ({theirs:.2f} s)", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RETROGRAD_CACHE_DIR"] = folder
        show("import", afresh(importing, "retrograd"), afresh(importing, "numba"), "Numba's")
        peer = afresh(numba_mpm), "Numba's mpm"
        show("mpm's gradient, cold", afresh(our_mpm), *peer)
        show("mpm's gradient, from disk", afresh(our_mpm), *peer)
        show("the walking robot", afresh(our_robot), *peer)
        show("1,000 statements", small := afresh(our_kernel, 1_000, folder), *peer)
        if "--quick" not in sys.argv:
            show("10,000 statements", large := afresh(our_kernel, 10_000, folder), *peer)
            show("10,000 statements", large, small, "1,000 statements")


if __name__ == "__main__":
    main()
