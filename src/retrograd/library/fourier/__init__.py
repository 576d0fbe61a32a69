"""Fourier transforms, computed by NumPy's pocketfft.

`lines` has the transform along one axis, with its rules, and `transforms` the family made of it.
`cosines` has the real transforms that SciPy adds. `numpy`, `scipy` and `fftpack` give them all
their names.
"""
