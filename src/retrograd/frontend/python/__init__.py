"""The language.

`syntax` walks a function. What it meets is done by `operators`, `containers`, `attributes` and
`calls`. Beneath the operators are `scalars` and `fancy_indexing`. `actions` calls Python at run
time. The `boundary` is where the caller's values come in and go out.
"""

from retrograd.frontend.python import actions

__all__ = ["actions"]
