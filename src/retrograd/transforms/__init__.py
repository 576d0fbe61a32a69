"""The transforms, stated once for calls from Python and calls in compiled code.

`derivatives` has the whole family. It uses `selection` for `argnums` and `has_aux`, `structure` for
seeds and gradients, and `protocols` for all that depends on where it runs.
"""
