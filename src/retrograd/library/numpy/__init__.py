"""NumPy's functions, a topic a file.

`grids`, `positions`, `shapes`, `blocks`, `ufuncs`, `scans`, `statistics`, `searching`, `ranks`,
`signals` and `polynomials`.
"""
