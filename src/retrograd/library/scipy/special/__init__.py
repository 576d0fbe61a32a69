"""`scipy.special`.

Most `ufuncs` call SciPy's own code, and the `incomplete` ones add slopes by their shapes. The rest
are written here: `elementary`, `exponentials`, `gamma`, `bessel`, `lambert`, `legendre` and
`polynomials`.
"""
