"""Stands in for a GPU. It runs kernels in a shuffled schedule, and reports races and deadlocks.

`driver` is its face. A `launch` steps threads that are `coroutines`, whose state is in `machine`,
through `barriers`, and `races` reads their logs.
"""

from retrograd.backends.cuda.simulator.driver import simulated_gpu

__all__ = ["simulated_gpu"]
