"""Random numbers, with the streams of NumPy and of Python. `states` holds a generator as words."""
