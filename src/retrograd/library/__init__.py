"""Python's and NumPy's functions, written in the compiled subset. One topic a file.

They are translated in place of each call, so constant arguments stay constant and errors belong
to the caller's line. Importing this package registers them.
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
