"""The builtins, and the standard library's functions that emit IR.

`numbers`, `iterables`, `types` and `classes` have the builtins. `copies` has `copy`, `settings`
asks the standard library when compiling, and `progress` drives a bar. `rebinding` keeps shapes and
options known while they change.
"""

from retrograd.frontend.intrinsics.python import (
    classes,
    copies,
    iterables,
    numbers,
    progress,
    rebinding,
    settings,
    types,
)

__all__ = [
    "classes",
    "copies",
    "iterables",
    "numbers",
    "progress",
    "rebinding",
    "settings",
    "types",
]
