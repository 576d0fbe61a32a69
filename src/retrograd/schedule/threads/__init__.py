"""Turns threaded loops into launches of fixed chunks."""

from retrograd.schedule.threads.launches import lower_parallel

__all__ = ["lower_parallel"]
