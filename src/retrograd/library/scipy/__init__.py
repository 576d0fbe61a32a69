"""SciPy's functions, a topic a file.

`special`, with `incomplete` and `legendre`; `signal` and `spectral`; `stats` with the formulas of
its `families`, and `multivariate`; `linalg` with the rules of its `equations`, and
`matrix_functions`; `ndimage`, `quadrature`, `roots`, `distance` and `sparse`.
"""
