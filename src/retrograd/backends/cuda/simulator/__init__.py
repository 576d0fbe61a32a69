"""Runs kernels on the host, in a shuffled schedule, and reports races and deadlocks."""

from retrograd.backends.cuda.simulator.coroutines import pack_launch
from retrograd.backends.cuda.simulator.launch import Simulator, simulate

__all__ = ["Simulator", "pack_launch", "simulate"]
