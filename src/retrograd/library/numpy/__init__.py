"""NumPy's functions, a topic a file.

`grids`, `shapes`, `ufuncs`, `scans`, `statistics`, `searching` and `signals`.
"""
