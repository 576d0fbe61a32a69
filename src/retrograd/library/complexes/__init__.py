"""Complex numbers, as pairs of floats.

Note [Complex values]. The IR has no complex type. A complex number or array is a container of two
real ones, and every operation on it is restated on those before anything is differentiated. So each
mode, order and target follows, and a gradient's two parts are `dL/dx` and `dL/dy`.

`elementary` has the formulas for ufuncs, `arrays`, `linalg` and `eigen` those for whole arrays, and
`cmath` Python's own. `storage` joins the parts of a result.
"""
