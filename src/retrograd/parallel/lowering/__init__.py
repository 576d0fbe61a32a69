"""Turns threaded loops into launches of fixed chunks."""

from retrograd.parallel.lowering.launches import lower_parallel

__all__ = ["lower_parallel"]
