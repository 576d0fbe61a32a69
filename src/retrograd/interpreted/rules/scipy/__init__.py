"""The rules for SciPy.

Most files have the name of a submodule: `special`, `stats`, `linalg`, `fourier`, `fftpack`,
`ndimage`, `signal`, `interpolate` with its `splines`, `spatial` with Qhull's `geometry`, and
`sparse`.

The solvers are in `sparse_solvers`; in `optimize`, with `minima` and discrete `choices`; in
`integrate`, with `ode`; and in `quadrature`.
"""
