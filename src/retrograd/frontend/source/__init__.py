"""A function's syntax tree.

`definitions` finds it, `mangling` spells its private names, `desugaring` makes it plainer, with
`rebinding`, and `scopes` says what it binds. `numba_objects` reads what Numba's decorators add.
"""
