"""Python's syntax and calls.

`statements` runs a body, with `loops` and `raising`. `expressions` evaluates, with `arithmetic`,
`attributes`, `calls`, `comprehensions` and `fancy_indexing`. `actions` calls Python at run time.
"""

from retrograd.frontend.python import actions

__all__ = ["actions"]
