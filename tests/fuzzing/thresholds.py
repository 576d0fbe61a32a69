"""Moves the compiler's size thresholds, so that small programs take the paths of large ones.

None of them may change what a program computes.
"""

import math
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name

# By name, the settings that move together. Each is a path within `retrograd`.
THRESHOLDS = {
    "lockstep": {
        "schedule.simd.lockstep.WORTHWHILE": math.inf,
        "schedule.simd.lockstep.LEAST_WORK": 1e-9,
        "schedule.simd.lockstep.LEAST_BESIDE_ROWS": 1e-9,
    },
    "rows": {"schedule.simd.costs.FEW_TRIPS": 2, "schedule.simd.widening.FEW_TRIPS": 2},
    "masks": {"schedule.simd.widening._MOST_SPECULATED": 0},
    "boundaries": {"schedule.simd.boundaries._FEW_TRIPS": 1},
    "branches": {"optimize.predication.MOST_WORK": 0.0, "optimize.control.SPECULATED_OPS": 0},
    "small fusions": {
        "optimize.fusion.grouping.MOST_OPS": 30,
        "optimize.fusion.grouping._LOOKBACK": 6,
    },
    "slabs": {"optimize.slabs.SLAB": 16},
    "rolled": {"optimize.control.UNROLLED_OPS": 0, "frontend.arrays.loop_nests._MOST_UNROLLED": 1},
    "arrays in memory": {"optimize.scalar_replacement._MOST_ELEMENTS": 1},
    "array threads": {
        "frontend.arrays.loop_nests._LEAST_THREADED": 2,
        "schedule.threads.launches._TOO_FEW": 1,
        "schedule.threads.launches.FEW_TRIPS": 1,
    },
    "parts": {
        "optimize.inlining.ALWAYS_INLINED": 0,
        "optimize.inlining.LARGE_PROGRAM": 0,
        "optimize.inlining.GROWTH_WITH_LOOPS": 1,
        "compiler.parts.LEAST_OPS": 1,
        "compiler.parts.LEAST_OPS_OF_A_RULE": 1,
    },
    "nests": {
        "backends.llvm.splitting.LEFT_WHOLE": 0,
        "backends.llvm.splitting.LARGEST_NEST": 40,
        "backends.llvm.splitting.LARGE_PROGRAM": 0,
        "backends.cpu.shards.LEAST_LINES": 20,
    },
    "pieces": {"backends.llvm.splitting.split_huge_regions.__defaults__": (60,)},
    "strips": {"backends.llvm.loops.STRIP": 4, "backends.llvm.regions.STRIP": 4},
    "heap": {"backends.llvm.ownership.STACK_BUDGET": 0},
    "tapes": {
        "autodiff.reverse.tapes.layout.SEPARATE_TAPES": 1,
        "autodiff.reverse.tapes.layout.LARGEST_FIXED": 16,
        "autodiff.reverse.tapes.layout.MOST_RETURNED": 1,
    },
    "growth": {
        "autodiff.reverse.emit_forward.FIRST_ROWS": 1,
        "autodiff.reverse.pools.FIRST_CAPACITY": 5,  # a smaller extent would be part of its type
        "autodiff.reverse.checkpoints.loops.FIRST_HORIZON": 4,
    },
    "routines": {
        "library.linalg.gemm._MOST_BY_LOOPS": 0,
        "library.linalg.gemm._MOST_IN_TILES": 0,
        "library.linalg.gemm._LEAST_FOR_A_THREAD": 8,
        "library.linalg.solving._MOST_BY_LOOPS": 0,
        "library.fourier.lines._WORTH_A_THREAD": 2,
    },
}


def draw(rng):
    """For two samples in five, none."""
    share = rng.choice([0, 0, 0.1, 0.25, 0.5])
    return tuple(name for name in THRESHOLDS if rng.random() < share)


@contextmanager
def moved(names):
    with ExitStack() as stack:
        for name in names:
            for path, value in THRESHOLDS[name].items():
                stack.callback(_set, path, _set(path, value))
        yield


def _set(path, value):
    """Gives the value that it had."""
    owner, _, name = f"retrograd.{path}".rpartition(".")
    before = getattr(owner := resolve_name(owner), name)
    setattr(owner, name, value)
    return before
