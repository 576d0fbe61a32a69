"""TODO"""

from retrograd.frontend.objects import dicts, iterators, ranges, tuples

__all__ = ["dicts", "iterators", "ranges", "tuples"]
