"""Each sort of value, and what compiled code does with it. Importing this registers them.

`tuples`, `dicts`, `ranges`, `iterators`, `instances` and `closures` have one sort each.
So have `unions`, `strings`, and `columns`, of which containers that change are made.
`variables` are the globals that are assigned, and `links` the references that form a cycle.
`comparisons` relates any two values. `exports` makes any ready for Python, and `leaves` takes it
apart.
"""

from retrograd.frontend.objects import dicts, iterators, ranges, tuples

__all__ = ["dicts", "iterators", "ranges", "tuples"]
