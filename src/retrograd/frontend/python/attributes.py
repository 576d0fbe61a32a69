"""Reading and assigning attributes."""

import inspect
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_attribute, read_fixed
from retrograd.frontend.core.values import Compound, Instance, NdArray, Object, class_of, what
from retrograd.frontend.objects.closures import storable
from retrograd.frontend.objects.instances import load_field, store_field
from retrograd.frontend.python.calls import call
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.language.transforms import CustomDerivative, Differentiated, unwrap
from retrograd.library.registry import find, overridden
from retrograd.trees.kinds import Static
from retrograd.trees.sorts import METHOD


def get_attribute(frame: Frame, owner: Object, name: str) -> Object:
    taken_over: Object | None = overridden(frame, getattr, [owner, Static(name)])
    if taken_over:
        return taken_over
    cls = np.ndarray if isinstance(owner, NdArray) else class_of(owner)
    member = _member(cls, name)
    if isinstance(member, property) and not cls.__module__.startswith("numpy"):
        read_attribute(frame, cls, name)
        return frame.settled(call(frame, Static(member.fget), [owner]), f"`{name}`")
    match owner:
        case Static(np.ufunc()) if find(member) is not None:
            pass
        case Instance(_, kind) if name in kind.names:
            return frame.content(load_field(frame, owner, name), name, AttributeError)
        case Compound(sort, items) if cls is not dict and name in sort.labels:
            return items[sort.labels.index(name)]
        case Static(known) if isinstance(known, ModuleType | type) or not _is_method(member):
            if (value := read_attribute(frame, known, name)) is not None:
                return value
        case Static(known) if name in getattr(known, "__dict__", ()):
            return read_attribute(frame, known, name) or owner
    if find(member) is not None:
        method = Compound(METHOD, (Static(member), owner))
        return method if callable(member) else call(frame, method, [])
    if _is_method(member):
        read_attribute(frame, cls, name)
        return Compound(METHOD, (Static(member), owner))
    is_plain = isinstance(member, staticmethod | classmethod) or not hasattr(member, "__get__")
    if is_plain and (value := read_attribute(frame, cls, name)) is not None:
        return value
    if class_of(owner) is list:
        raise frame.refusal(
            f"a list's `{name}` is not supported", "use an array, such as np.zeros(n)"
        )
    if member is None:
        raise frame.refusal(f"{what(owner)} has no attribute `{name}`", "check its spelling")
    raise frame.refusal(
        f"the attribute `{name}` of {what(owner)} is not supported",
        "write a loop over the elements, or use it outside the compiled function",
    )


def set_attribute(frame: Frame, owner: Object, name: str, value: Object) -> None:
    if overridden(frame, setattr, [owner, Static(name), value]):
        return
    if not isinstance(owner, Instance):
        raise frame.refusal(
            f"the attributes of {what(owner)} cannot be assigned", "keep state in a dataclass"
        )
    cls = owner.kind.cls
    if cls.__dataclass_params__.frozen:
        raise frame.refusal(
            f"cannot assign to the field `{name}` of a frozen {cls.__name__}",
            "make a new instance with dataclasses.replace",
        )
    if call_special(frame, "__setattr__", owner, Static(name), value) is None:
        set_field(frame, owner, name, value)


def set_field(frame: Frame, owner: Instance, name: str, value: Object) -> None:
    """`object.__setattr__`."""
    member = _member(owner.kind.cls, name)
    if not isinstance(member, property):
        store_field(frame, owner, name, storable(frame, value))
    elif member.fset is None:
        raise frame.refusal(f"the property `{name}` has no setter", "assign to a field instead")
    else:
        call(frame, read_fixed(frame, member.fset), [owner, value])


def call_special(frame: Frame, name: str, owner: Object, *args: Object) -> Object | None:
    """The result of a method such as `__add__`, or None if the user has not written one."""
    if not isinstance(owner, Instance | Compound):
        return None
    if not is_handwritten(_member(class_of(owner), name)):
        return None
    result = call(frame, get_attribute(frame, owner, name), [*args])
    return None if result == Static(NotImplemented) else frame.settled(result, f"`{name}`")


def _member(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in inspect.getmro(cls) if name in vars(base)), None)


def _is_method(member: Any) -> bool:
    functions = FunctionType | Differentiated | CustomDerivative
    return hasattr(member, "__get__") and isinstance(unwrap(member), functions)
