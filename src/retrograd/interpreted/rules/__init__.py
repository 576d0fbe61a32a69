"""The rules of the interpreted tier, for native code and for what is quicker said than entered.

Most say a function in terms of others, and so have no derivative of their own. `python` has the
builtins and `math`, and `custom` the user's rules. NumPy is in `arrays`, `ufuncs`, `reductions`,
`products`, `linalg` with its `spectra`, `fourier` and `random`. SciPy is in `special`, `stats`,
`scipy_linalg`, `scipy_fourier`, `fftpack`, `ndimage`, `signal`, `interpolate`, `splines`,
`spatial`, `geometry`, `choices`, and `sparse` with its dense `matrices`. Its solvers, in
`sparse_solvers`, `optimize`, `integrate` and `quadrature`, take their derivatives from their
`equations`, by way of `minima` and `ode`, and run the user's functions as `callbacks`. pandas is
in `columns`, `tables` and `windows`.
"""
