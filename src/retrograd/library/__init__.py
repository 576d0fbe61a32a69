"""Python's and NumPy's functions, written in the compiled subset. Importing this registers them.

They are translated in place of each call, so constant arguments stay constant and errors belong to
the caller's line. `registry` is the table, and `primitives` what the front end supplies to
`python`, `numpy`, `linalg`, `complexes` and `random`.
"""

from retrograd.library import linalg
from retrograd.library.numpy import grids, scans, searching, shapes, signals, statistics, ufuncs
from retrograd.library.python import floats, integers, sequences

__all__ = [
    "floats",
    "grids",
    "integers",
    "linalg",
    "scans",
    "searching",
    "sequences",
    "shapes",
    "signals",
    "statistics",
    "ufuncs",
]
