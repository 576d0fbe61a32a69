"""The sorts of container. A sort is all that a container is, apart from its items.

`base` has `Sort`. Python passes in `containers`, `instances`, `callables` and `numerical` values,
and compiled code has `internal` sorts of its own. `copying` maps over Python's values.

To add a sort, subclass `Sort`. If Python passes such values in, list it in `PYTHON_SORTS`. What
compiled code can do with it is registered with the operations of `frontend/core/operations.py`.
"""

from retrograd.trees.sorts.base import (
    MISSING,
    PYTHON_SORTS,
    DataSort,
    Sort,
    Split,
    python_children,
    sort_of,
    split,
)
from retrograd.trees.sorts.callables import METHOD, PARTIAL, MethodSort, PartialSort
from retrograd.trees.sorts.containers import (
    LIST,
    RANGE,
    SLICE,
    TUPLE,
    BoundsSort,
    CollectionSort,
    ContentsSort,
    DictSort,
    ListSort,
    RangeSort,
    SetSort,
    SliceSort,
    TupleSort,
    ViewSort,
    collection,
    is_key,
    is_sequence_sort,
)
from retrograd.trees.sorts.copying import copy_with, map_leaves
from retrograd.trees.sorts.instances import SITE, InstanceSort, set_stored
from retrograd.trees.sorts.internal import MAYBE, UNION, ColumnSort, DeferredSort, UnionSort
from retrograd.trees.sorts.numerical import COMPLEX, ComplexSort, RandomSort, StructuredSort

__all__ = [
    "COMPLEX",
    "LIST",
    "MAYBE",
    "METHOD",
    "MISSING",
    "PARTIAL",
    "PYTHON_SORTS",
    "RANGE",
    "SITE",
    "SLICE",
    "TUPLE",
    "UNION",
    "CollectionSort",
    "ColumnSort",
    "ComplexSort",
    "ContentsSort",
    "DataSort",
    "DeferredSort",
    "DictSort",
    "InstanceSort",
    "ListSort",
    "MethodSort",
    "PartialSort",
    "RandomSort",
    "RangeSort",
    "SetSort",
    "SliceSort",
    "Sort",
    "Split",
    "StructuredSort",
    "TupleSort",
    "UnionSort",
    "ViewSort",
    "collection",
    "copy_with",
    "is_key",
    "is_sequence_sort",
    "map_leaves",
    "python_children",
    "set_stored",
    "sort_of",
    "split",
]

PYTHON_SORTS += [TupleSort, ListSort, DictSort, SetSort, CollectionSort, ComplexSort]
PYTHON_SORTS += [StructuredSort, RandomSort, InstanceSort, PartialSort, MethodSort, BoundsSort]
