"""Each sort of value, and what compiled code does with it. Importing this registers them.

`tuples`, `dicts`, `ranges`, `iterators`, `instances` and `closures` have one sort each.
`comparisons` relates any two values, and `leaves` takes any apart.
"""

from retrograd.frontend.objects import dicts, iterators, ranges, tuples

__all__ = ["dicts", "iterators", "ranges", "tuples"]
