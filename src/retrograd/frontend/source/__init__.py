"""A function's syntax tree.

`definitions` finds it, `mangling` spells its private names, `desugaring` makes it plainer, and
`scopes` says what it binds. `numba_objects` reads what Numba's decorators have added.
"""
