"""Which subclasses of numbers, lists and arrays compiled code may take for the real thing."""

from enum import Enum
from typing import Any

import numpy as np

# What a subclass may redefine, and still compute as its base does.
_COSMETIC = frozenset(
    f"__{name}__"
    for names in (
        "new init doc module repr str format hash",
        "copy deepcopy reduce reduce_ex getnewargs getstate setstate",
        "array_finalize array_priority array_wrap",
    )
    for name in names.split()
)


def acts_as(value: Any, base: type) -> bool:
    """Masked arrays, matrices and quantities with units do not."""
    if type(value) is base or not isinstance(value, base) or isinstance(value, Enum):
        return isinstance(value, base)
    added = (cls for cls in type(value).__mro__ if cls not in (*base.__mro__, bool, np.memmap))
    return all(name in _COSMETIC or name not in vars(base) for cls in added for name in vars(cls))


def require_plain_array(array: np.ndarray[Any, Any]) -> None:
    if not acts_as(array, np.ndarray):
        raise TypeError(f"a {type(array).__name__} is not supported; pass a plain ndarray")
