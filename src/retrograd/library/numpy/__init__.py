"""NumPy's functions, a topic a file.

`grids`, `positions`, `shapes`, `blocks`, `selections`, `ufuncs`, `scans`, `statistics`,
`searching`, `ranks`, `signals`, `polynomials`, `series` and `records`.
"""
