"""Python's, NumPy's and SciPy's functions, written in the compiled subset.

They are translated in place of each call, so constant arguments stay constant and errors belong to
the caller's line. `registry` is the table, `complex_forms` says how each function meets complex
values, `constants` runs those that make tables, `devices` has forms for a GPU, and `primitives` are
what the front end supplies.

Importing this registers `python`, `operators`, `numpy`, `linalg` and `complexes`. The registry
loads `fourier`, `scipy` and NumPy's part of `random` once the packages they implement are in use.
"""

# ruff: noqa: F401
from retrograd.library import linalg, operators
from retrograd.library.complexes import (
    arrays,
    characteristic,
    cmath,
    eigen,
    emath,
    spectra,
    triangular,
)
from retrograd.library.numpy import (
    blocks,
    grids,
    polynomials,
    positions,
    ranks,
    scans,
    searching,
    selections,
    shapes,
    signals,
    statistics,
    ufuncs,
)
from retrograd.library.python import floats, integers, itertools, ordered, sequences
from retrograd.library.python import statistics as standard_statistics
from retrograd.library.random import python as standard_random
