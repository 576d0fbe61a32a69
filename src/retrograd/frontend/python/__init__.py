"""Python's syntax and calls.

`statements` runs a body, with `loops` and `raising`. `expressions` evaluates, with `operators`,
`attributes`, `calls`, `spreading`, `containers` and `comprehensions`. Beneath the operators are
`arithmetic`, `numba_arithmetic` and `fancy_indexing`. `classes` and `copies` make instances, and
`numba_calls` follows Numba's decorators, with `numba_stencils`. `actions` calls Python at run time,
as `progress` does for a bar. `float_errors` raises what Python's floats would, where that is
caught. `settings` asks the standard library when compiling, and `rebinding` keeps shapes and
options known. The `boundary` is where the caller's values come in and go out.
"""

from retrograd.frontend.python import (
    actions,
    classes,
    copies,
    numba_calls,
    progress,
    rebinding,
    settings,
)

__all__ = ["actions", "classes", "copies", "numba_calls", "progress", "rebinding", "settings"]
