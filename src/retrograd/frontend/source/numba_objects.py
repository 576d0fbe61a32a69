"""What Numba's decorators have declared about a function. Numba is never imported for it."""

import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

FIELD_TYPES = "<field types>"  # the member of a `compiled_class` that has its specification


@dataclass(frozen=True, slots=True)
class Declarations:
    """The types of a function's local variables, where they are given."""

    locals: tuple[tuple[str, Any], ...] = ()


def is_numba_object(known: Any) -> bool:
    """Whether it is one of Numba's functions or types, or what one of its decorators has made."""
    modules = type(known).__module__, getattr(known, "__module__", None)
    return any(str(module).partition(".")[0] == "numba" for module in modules)


def dtype_named_by(known: Any) -> np.dtype[Any] | None:
    """The dtype of one of Numba's types of number."""
    if not type(known).__module__.startswith("numba."):
        return None
    types = sys.modules["numba"].types
    if isinstance(known, types.Literal):
        known = known.literal_type
    return np.dtype(known.name) if isinstance(known, types.Number | types.Boolean) else None


def overloads_of(function: Any) -> list[Any]:
    """The functions that `@overload` has registered for it, outside Numba itself."""
    registered = sys.modules["numba.core.typing.templates"].builtin_registry.globals
    types = (type for known, type in registered if known is function)
    found = (
        getattr(t, "_overload_func", None) for type in types for t in getattr(type, "templates", ())
    )
    return [each for each in found if each and not is_numba_object(each)]


def compiled_class(cls: type) -> type:
    """A plain class with the methods of a `jitclass`, or any other class itself."""
    if not type(cls).__module__.startswith("numba.") and not cls.__module__.startswith("numba."):
        return cls
    instance_type = getattr(cls, "_numba_type_", None)
    class_type = getattr(instance_type or cls, "class_type", None)
    return cls if class_type is None else _plain_class(class_type)


@cache
def _plain_class(class_type: Any) -> type:
    properties = {n: property(p["get"], p.get("set")) for n, p in class_type.jit_props.items()}
    static = {name: staticmethod(each) for name, each in class_type.jit_static_methods.items()}
    members = {**class_type.jit_methods, **properties, **static, FIELD_TYPES: class_type.struct}
    return type(class_type.class_name, (), {**members, "__module__": "<jitclass>"})
