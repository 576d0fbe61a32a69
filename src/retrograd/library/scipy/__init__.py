"""SciPy's functions, by its packages.

`special`, `stats`, `signal`, `linalg`, `sparse`, `interpolate` and `ndimage` have SciPy's names.
`quadrature`, `roots` and `distance` are parts of its `integrate`, `optimize` and `spatial`.
"""
