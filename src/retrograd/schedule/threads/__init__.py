"""Turns threaded loops into launches of fixed chunks.

`launches` rewrites each loop, cut into `chunks` by its `work`. `plans` keeps accumulations from
colliding, with private `copies` if need be. `snapshots` shares out the loops that only copy.
"""

from retrograd.schedule.threads.launches import lower_parallel

__all__ = ["lower_parallel"]
