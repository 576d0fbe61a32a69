"""Complex numbers, as pairs of floats.

Note [Complex values]. The IR has no complex type. A complex number or array is a container of two
real ones, and every operation on it is restated on those before anything is differentiated. So each
mode, order and target follows, and a gradient's two parts are `dL/dx` and `dL/dy`.

`elementary` has the formulas for ufuncs, `arrays` those for whole arrays, `cmath` Python's own and
`emath` NumPy's. `linalg` has what a real matrix can stand in for; `triangular`, `spectra` and
`eigen` factorise by way of `lapack`. `characteristic` has polynomials from their zeros, and
`storage` joins the parts of a result.
"""
