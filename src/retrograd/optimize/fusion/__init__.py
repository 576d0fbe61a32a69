"""Fuses the loop nests of successive array statements, and shrinks the arrays between them.

`shapes` makes a copy of a run of statements in which nothing broadcasts, so that equal extents have
one name. `broadcasts` recomputes the arrays that are cheaper than their memory.
`nests` says which loops can share their trips, `grouping` brings those together, and
`merging` writes them as one loop.
"""

from retrograd.optimize.fusion.broadcasts import recompute_broadcasts
from retrograd.optimize.fusion.merging import fuse_nests
from retrograd.optimize.fusion.shapes import assume_equal_shapes

__all__ = ["assume_equal_shapes", "fuse_nests", "recompute_broadcasts"]
