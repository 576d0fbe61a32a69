"""SciPy's functions, a topic a file.

`special`, with `incomplete` and `legendre`; `signal`, `spectral` and `waveforms`; `stats` with the
formulas of its `families` and their `moments`, `multivariate` and `samples`; `linalg` with the
rules of its `equations`, and `matrix_functions`; `interpolate`, `ndimage`, `quadrature`,
`roots`, `distance` and `sparse`.
"""
