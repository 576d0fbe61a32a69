"""Stands in for a GPU. It runs kernels in a shuffled schedule, and reports races and deadlocks."""

from retrograd.backends.cuda.simulator.driver import simulated_gpu

__all__ = ["simulated_gpu"]
