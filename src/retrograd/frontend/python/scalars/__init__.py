"""Operators on numbers.

`arithmetic` has Python's rules and NumPy's, and `numba` has Numba's. `float_errors` raises what
Python's floats would, where that is caught.
"""
