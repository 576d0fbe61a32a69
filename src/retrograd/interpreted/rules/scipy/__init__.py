"""The rules for SciPy.

Most files have the name of a submodule: `special` with its `relations`, `stats` with its special
`shapes`, `linalg`, `fourier`, `fftpack`, `ndimage`, `signal`, `interpolate` with its `splines`,
`spatial` with Qhull's `geometry`, and `sparse`.

`scipy.optimize` is in `roots`, `minimisers`, `fits` and discrete `choices`. `solves` makes SciPy's
own call, and `minima` differentiates a minimum within its `limits`. The other solvers are in
`sparse_solvers`, in `quadrature`, and in `integrate` with its `ode`.
"""
