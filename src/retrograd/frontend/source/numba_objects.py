"""What Numba's decorators have declared about a function. Numba is never imported for it."""

import ctypes
import re
import sys
from _ctypes import CFuncPtr
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

FIELD_TYPES = "<field types>"  # the member of a `compiled_class` that has its specification
_FUSED = r"^__pyx_fuse_[0-9_]+"  # how Cython names a function for one choice of its types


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
    """The templates that `@overload` has registered for it, outside Numba itself."""
    registered = sys.modules["numba.core.typing.templates"].builtin_registry.globals
    types = (type for known, type in registered if known is function)
    found = (each for type in types for each in getattr(type, "templates", ()))
    return [
        each
        for each in found
        if hasattr(each, "_overload_func") and not is_numba_object(each._overload_func)
    ]


def special_function_at(known: Any) -> np.ufunc | None:
    """The function of `scipy.special` whose C form this points to, which is how Numba calls one."""
    if isinstance(known, CFuncPtr):
        address = ctypes.cast(known, ctypes.c_void_p).value
    elif hasattr(type(known), "__wrapper_address__"):
        address = known.__wrapper_address__()
    else:
        return None
    module, numba = "scipy.special.cython_special", sys.modules["numba"]
    for name, capsule in getattr(sys.modules.get(module), "__pyx_capi__", {}).items():
        is_real = '"double (' in repr(capsule)
        if is_real and numba.extending.get_cython_function_address(module, name) == address:
            found = getattr(sys.modules["scipy.special"], re.sub(_FUSED, "", name), None)
            return found if isinstance(found, np.ufunc) else None
    return None


def compiled_class(cls: type) -> type:
    """A plain class with the methods of a `jitclass`, or any other class itself."""
    if not any(str(each.__module__).startswith("numba.") for each in (cls, type(cls))):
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
