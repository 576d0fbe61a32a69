"""Python's, NumPy's and SciPy's functions, written in the compiled subset.

They are translated in place of each call, so constant arguments stay constant and errors belong to
the caller's line. `registry` is the table, and `primitives` what the front end supplies. Importing
this registers `python`, `numpy`, `linalg` and `complexes`. The registry itself loads `fourier`,
`scipy` and NumPy's part of `random`, once the packages that they implement are in use.
"""

from retrograd.library import linalg
from retrograd.library.complexes import arrays, cmath
from retrograd.library.numpy import grids, scans, searching, shapes, signals, statistics, ufuncs
from retrograd.library.python import floats, integers, sequences
from retrograd.library.random import python as standard_random

__all__ = [
    "arrays",
    "cmath",
    "floats",
    "grids",
    "integers",
    "linalg",
    "scans",
    "searching",
    "sequences",
    "shapes",
    "signals",
    "standard_random",
    "statistics",
    "ufuncs",
]
