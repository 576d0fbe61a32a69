"""Python's syntax and calls.

`statements` runs a body, with `loops` and `raising`. `expressions` evaluates, with `operators`,
`attributes`, `calls`, `containers` and `comprehensions`. Beneath the operators are `arithmetic`,
`numba_arithmetic` and `fancy_indexing`. `classes` makes instances, and `numba_calls` follows
Numba's decorators. `actions` calls Python at run time, as `progress` does for a bar.
"""

from retrograd.frontend.python import actions, classes, numba_calls, progress

__all__ = ["actions", "classes", "numba_calls", "progress"]
