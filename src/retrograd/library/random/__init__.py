"""Random numbers, with the streams of NumPy and of Python.

`states` holds a generator as words, `seeding` makes those, and `draws` fills arrays from them.
`numpy` and `python` are the methods of each one's generators.
"""
