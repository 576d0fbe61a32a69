"""The rules for NumPy.

`arrays` makes and converts arrays, `moves` and `selections` rearrange their elements, and
`constants` lists what has no derivative. Arithmetic is in `ufuncs`, `reductions` and `products`.
The submodules are `linalg`, with `spectra` and `defects` for repeated eigenvalues, `polynomials`,
`fourier` and `random`.
"""
