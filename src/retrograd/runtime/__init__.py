"""What compiled code needs while it runs.

`loader` links code, and `cache` keeps it on disk. `core` loads the `.ll` files of `native/`, whose
layouts are in `context`, and whose faces are `memory`, `threads` and `call_guards`. `journal`
performs Python's actions, `blas` and `natives` link SciPy's and NumPy's routines, and `cuda` drives
a GPU. `subnormals` undoes a caller's flushing to zero, and `system` holds what differs between
operating systems. `hosting` lets compiled code call a function of Python's, such as SuperLU.
"""
