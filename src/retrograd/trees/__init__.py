"""Nested values: what compiled code knows of them, and how Python's are taken apart.

`walk` is the one traversal. `sorts` has a class for each container, and `kinds` describes a whole
value. `flatten` goes between Python's values and their leaves, within `limits`, for the
`subclasses` that act as their bases. `packing` reads back containers whose length varies,
`variables` makes a global into an object, `fields` takes structured arrays apart, and `sparse` is
the sort of SciPy's sparse matrices.
"""
