"""Which subclasses may be taken for their bases, and which classes for plain attributes."""

import sys
from abc import ABC
from enum import Enum
from types import SimpleNamespace
from typing import Any, Generic, Protocol

import numpy as np

# Their Python code is not written for compilers, so it is clearer to refuse it by name.
FOREIGN_PACKAGES = frozenset(
    "jax jaxlib matplotlib numba numpy pandas retrograd scipy torch tqdm warp xarray".split()  # noqa: SIM905
)
_NEUTRAL_BASES = (object, ABC, Generic, Protocol, SimpleNamespace)
# With any of these, an instance is more than its attributes.
_HIDDEN_STATE = ("__getattribute__", "__del__", "__array__", "__dlpack__", "__get__")
_ARRAY_INTERFACES = ("__array_interface__", "__cuda_array_interface__")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8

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


def can_change(cls: type) -> bool:
    """Whether its members can be assigned, as those of a class written in Python can."""
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def is_ordinary(cls: type) -> bool:
    """Whether it is a user's class whose instances are nothing but their attributes."""
    for base in cls.__mro__:
        if base in _NEUTRAL_BASES:
            continue
        package = str(base.__module__).partition(".")[0]
        if not can_change(base) or package in FOREIGN_PACKAGES or _is_standard(base, package):
            return False
        if not vars(base).keys().isdisjoint(_HIDDEN_STATE + _ARRAY_INTERFACES):
            return False
    return cls is not object


def _is_standard(cls: type, package: str) -> bool:
    module = sys.modules.get(cls.__module__)
    return package in sys.stdlib_module_names and hasattr(module, cls.__name__)


def is_typed(value: Any, name: str) -> bool:
    """Whether it is Numba's typed `List` or `Dict`."""
    cls = type(value)
    return cls.__name__ == name and cls.__module__.startswith("numba.typed")
