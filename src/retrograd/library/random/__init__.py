"""Random numbers, with the streams of NumPy and of Python.

`states` holds a generator as words, `seeding` makes those, and `draws` fills arrays from them.
`python` has the methods of Python's generator, and `numpy` and `gammas` those of NumPy's, with the
older algorithms in `legacy`.
"""
