"""Lists, deques, dicts and sets that change at run time. See Note [Containers].

Each keeps its items in *columns*, which hold any number of values of one kind. The front end makes
the instances: every name in `COLUMNS` starts as an empty column, and every one in `COUNTERS` as 0.
A counter that nothing changes stays a constant, so a list that never grows has a known length.

On the `base` stand `sequences`, `cursors`, and the `tables` of `dicts` and `sets`.
"""

from retrograd.library.python.containers.base import (
    CALLED,
    Container,
    bucket,
    item_of,
    relocate,
    write,
)
from retrograd.library.python.containers.cursors import Cursor
from retrograd.library.python.containers.dicts import (
    Counter,
    DefaultDict,
    Dict,
    Entries,
    OrderedDict,
)
from retrograd.library.python.containers.sequences import Deque, List, Tuple, index_of
from retrograd.library.python.containers.sets import Set

__all__ = [
    "CALLED",
    "Container",
    "Counter",
    "Cursor",
    "DefaultDict",
    "Deque",
    "Dict",
    "Entries",
    "List",
    "OrderedDict",
    "Set",
    "Tuple",
    "bucket",
    "index_of",
    "item_of",
    "relocate",
    "write",
]
