"""Reading and assigning attributes, and calling the special methods of classes."""

import io
import sys
from dataclasses import dataclass, is_dataclass
from enum import Enum
from functools import cached_property, partial
from types import (
    ClassMethodDescriptorType,
    DynamicClassAttribute,
    FunctionType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any

import numpy as np

from retrograd.frontend.core.branches import choose
from retrograd.frontend.core.conversions import as_index
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import (
    as_changing,
    has_own,
    read_attribute,
    read_fixed,
    read_member,
)
from retrograd.frontend.core.layouts import Restart
from retrograd.frontend.core.operations import truth
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Maybe,
    NdArray,
    Object,
    class_of,
    deferred,
    what,
)
from retrograd.frontend.objects.closures import storable
from retrograd.frontend.objects.instances import current
from retrograd.frontend.objects.links import load_attribute, store_attribute
from retrograd.frontend.objects.unions import Blank, is_union, on_present
from retrograd.frontend.objects.variables import assign_variable, variable_of
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.scalars.numba import converted
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.frontend.source.numba_objects import FIELD_TYPES, compiled_class
from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, Value, const
from retrograd.ir.types import BOOL
from retrograd.language.transforms import CustomDerivative, Differentiated, python_function
from retrograd.library.python.containers import Container
from retrograd.library.registry import find, overridden
from retrograd.trees.kinds import NONE, UNBOUND, Static
from retrograd.trees.sorts import METHOD, MISSING, DeferredSort, Sort
from retrograd.trees.subclasses import FOREIGN_PACKAGES, is_ordinary


@dataclass(frozen=True)
class SuperSort(Sort):
    """What `super()` gives: its one item, with only the classes that come `after` this one."""

    after: type

    python_class = super


@dataclass(frozen=True)
class AttributesSort(Sort):
    """The `__dict__` of its one item, an instance."""

    python_class = dict


def get_attribute(frame: Frame, owner: Object, name: str) -> Object:
    if is_union(owner):
        each = partial(_of_alternative, frame, name)
        return on_present(frame, each, owner, exception=AttributeError)
    if (value := find_attribute(frame, owner, name)) is not None:
        return frame.content(value, name, AttributeError)
    if special := call_special(frame, "__getattr__", owner, Static(name)):
        return special
    if member_of(frame, owner, name) is MISSING:
        message = f"{what(owner)} has no attribute `{name}`"
        raise frame.mistake(AttributeError, message, "check its spelling")
    raise frame.refusal(
        f"the attribute `{name}` of {what(owner)} is not supported",
        "write it with the supported functions, or with a loop over the elements",
    )


def _of_alternative(frame: Frame, name: str, owner: Object) -> Object:
    """An empty list often holds the place of an array, as in `a = []; a = np.append(a, x)`."""
    if class_of(owner) is list and owner.children == () and not hasattr(list, name):
        frame.fail(AttributeError, f"a list has no attribute `{name}`")
    return get_attribute(frame, owner, name)


def find_attribute(frame: Frame, owner: Object, name: str) -> Object | None:
    """In Python's order: a data descriptor, the object's own, and then its class's.

    It is a `Maybe` if only some paths assign it.
    """
    taken_over: Object | None = overridden(frame, getattr, [owner, Static(name)])
    if taken_over:
        return taken_over
    if name == "__class__":
        return Static(class_of(owner))
    if name == "__dict__" and is_ordinary(class_of(owner)):
        return Compound(AttributesSort(), (_assignable(frame, owner),))
    if isinstance(owner, Static) and (held := variable_of(frame, owner.object, name)):
        return held
    owner = as_changing(frame, owner)
    member = member_of(frame, owner, name)
    if isinstance(owner, Compound) and isinstance(owner.sort, SuperSort):
        return _bound(frame, member, owner.items[0], name)
    if is_data_descriptor(frame, member):
        return _bound(frame, member, owner, name)
    own = _own_attribute(frame, owner, name, member)
    if (
        isinstance(own, Maybe)
        and member is not MISSING
        and not isinstance(member, MemberDescriptorType)
    ):
        return choose(
            frame,
            own.assigned,
            lambda: own.content,
            lambda: _bound(frame, member, owner, name) or NONE,
        )
    if own in (None, UNBOUND):
        return variable_of(frame, class_of(owner), name) or _bound(frame, member, owner, name)
    return own


def member_of(frame: Frame, owner: Object, name: str) -> Any:
    """What the class of a value has under this name, or MISSING."""
    if isinstance(owner, Compound) and isinstance(owner.sort, SuperSort):
        (inner,) = owner.items
        classes = class_of(inner).__mro__
        if isinstance(inner, Static) and owner.sort.after not in classes:  # in a class method
            classes = inner.object.__mro__
        return read_member(frame, classes[classes.index(owner.sort.after) + 1 :], name)
    classes = compiled_class(class_of(owner)).__mro__
    if isinstance(owner, Instance) and owner.kind.cls is not class_of(owner):
        classes = owner.kind.cls.__mro__[:-1] + classes
    elif isinstance(owner, NdArray) and owner.listed:
        classes = list, np.ndarray, object
    return read_member(frame, classes, name)


def _own_attribute(frame: Frame, owner: Object, name: str, member: Any) -> Object | None:
    match owner:
        case Instance() if name in current(frame, owner).kind.names:
            is_entry = class_of(owner) is dict and not name.startswith("_")
            return None if is_entry else load_attribute(frame, owner, name)
        case Compound(sort) if sort.python_class is Blank and name == "T":
            return deferred(Blank, np.transpose, [owner])
        case Compound(DeferredSort(_, cls), (args, _)) if name == "args" and _keeps_args(cls):
            return args
        case Compound(sort, items) if sort.python_class is not dict and name in sort.labels:
            return items[sort.labels.index(name)]
        case Static(io.TextIOBase()) if name in ("write", "flush"):
            return Compound(METHOD, (Static(vars(io.TextIOWrapper)[name]), owner))
        case Static(np.ufunc() | str()) if find(member) is not None:
            return None
        case Static(type() as cls) if isinstance(
            found := read_member(frame, cls.__mro__, name), classmethod
        ):
            return Compound(METHOD, (read_fixed(frame, found.__func__), owner))
        case Static(type() as cls) if isinstance(
            found := read_member(frame, cls.__mro__, name), ClassMethodDescriptorType
        ) and find(found):
            return Compound(METHOD, (Static(found), owner))
        case Static(known) if isinstance(known, ModuleType | type) or not _is_method(member):
            return read_attribute(frame, known, name)
        case Static(known) if has_own(frame, known, name):
            return read_attribute(frame, known, name)
    return None


def _keeps_args(cls: type) -> bool:
    """Whether it is an exception whose `args` are those that it was made with."""
    is_plain = not issubclass(cls, OSError) and not is_handwritten(cls.__init__)
    return issubclass(cls, BaseException) and is_plain


def _bound(frame: Frame, member: Any, owner: Object, name: str) -> Object | None:
    """A member of a class, as seen through an instance. None if that is not supported."""
    if member is MISSING:
        return None
    cls = (
        owner
        if isinstance(owner, Static) and isinstance(owner.object, type)
        else Static(class_of(owner))
    )
    if find(member) is not None and hasattr(member, "__get__"):
        method = Compound(METHOD, (Static(member), owner))
        return method if callable(member) else call(frame, method, [])
    if isinstance(member, staticmethod):
        return read_fixed(frame, member.__func__)
    if isinstance(member, classmethod):
        return Compound(METHOD, (read_fixed(frame, member.__func__), cls))
    if _is_method(member):
        return Compound(METHOD, (Static(member), owner))
    if isinstance(member, property) and not class_of(owner).__module__.startswith("numpy"):
        return call(frame, read_fixed(frame, member.fget), [owner])
    if isinstance(member, cached_property) and isinstance(owner, Instance):
        value = call(frame, read_fixed(frame, member.func), [owner])
        store_attribute(frame, owner, name, value)
        return value
    if not hasattr(member, "__get__"):
        return read_fixed(frame, member)
    return call_special(frame, "__get__", Static(member), owner, cls)


def is_data_descriptor(frame: Frame, member: Any) -> bool:
    if isinstance(member, DynamicClassAttribute):  # as the `value` of an enum is
        return False
    if isinstance(member, property):
        return not str(getattr(member.fget, "__module__", "")).startswith(("numpy", "scipy"))
    setter = (
        read_member(frame, type(member).__mro__, "__set__") if hasattr(member, "__get__") else None
    )
    return is_handwritten(setter)


def _is_method(member: Any) -> bool:
    functions = FunctionType | Differentiated | CustomDerivative
    return hasattr(member, "__get__") and isinstance(python_function(member), functions)


def set_attribute(frame: Frame, owner: Object, name: str, value: Object) -> Object:
    if is_union(owner):
        each = partial(set_attribute, frame, name=name, value=value)
        return on_present(frame, each, owner, exception=AttributeError)
    if overridden(frame, setattr, [owner, Static(name), value]):
        return NONE
    if isinstance(owner, Static) and _has_variables(owner.object):
        assign_variable(frame, owner.object, name, storable(frame, value))
        return NONE
    cls: Any = class_of(owner)
    if is_dataclass(cls) and cls.__dataclass_params__.frozen:  # type: ignore[union-attr]
        raise frame.refusal(
            f"cannot assign to the field `{name}` of a frozen {class_of(owner).__name__}",
            "make a new instance with dataclasses.replace",
        )
    if call_special(frame, "__setattr__", owner, Static(name), value) is None:
        set_field(frame, owner, name, value)
    return NONE


def _has_variables(known: Any) -> bool:
    if isinstance(known, ModuleType):
        return known.__name__.partition(".")[0] not in FOREIGN_PACKAGES | sys.stdlib_module_names
    return isinstance(known, type) and is_ordinary(known)


def set_field(frame: Frame, owner: Object, name: str, value: Object) -> None:
    """`object.__setattr__`."""
    member = member_of(frame, owner, name)
    if isinstance(member, property):
        if member.fset is None:
            raise frame.refusal(f"the property `{name}` has no setter", "assign to a field instead")
        call(frame, read_fixed(frame, member.fset), [owner, value])
    elif member is MISSING or not call_special(frame, "__set__", Static(member), owner, value):
        if (types := getattr(class_of(owner), FIELD_TYPES, None)) is not None:
            value = converted(frame, value, types.get(name))
        store_attribute(frame, _assignable(frame, owner), name, value)


def _assignable(frame: Frame, owner: Object) -> Instance:
    changing = frame.session.layouts.changing
    if isinstance(instance := as_changing(frame, owner), Instance):
        return instance
    if (
        isinstance(owner, Static)
        and is_ordinary(class_of(owner))
        and id(owner.object) not in changing
    ):
        changing[id(owner.object)] = owner.object
        raise Restart
    raise frame.refusal(
        f"the attributes of {what(owner)} cannot be assigned",
        "keep state in an object of your own, which holds numbers, arrays and containers of them,"
        " and does not hold itself",
    )


def has_special(frame: Frame, owner: Object, name: str) -> bool:
    """Whether the user, or a container of ours, has written a method such as `__add__`."""
    if not isinstance(owner, Instance | Compound | Static):
        return False
    method = python_function(member_of(frame, owner, name))
    package = str(getattr(method, "__module__", "")).partition(".")[0]
    is_foreign = package == "enum" or package in FOREIGN_PACKAGES
    return is_handwritten(method) and (not is_foreign or find(method) is not None)


def call_special(frame: Frame, name: str, owner: Object, *args: Object) -> Object | None:
    """The result of such a method, or None if there is none or it declines."""
    if not has_special(frame, owner, name):
        return None
    result = call(frame, Static(member_of(frame, owner, name)), [owner, *args])
    return None if result == Static(NotImplemented) else frame.settled(result, f"`{name}`")


@truth.register(Static, Instance)
def _truth_of_object(frame: Frame, value: Static | Instance) -> Value:
    if flag := call_special(frame, "__bool__", value):
        return truth(frame, flag)
    if isinstance(value, Instance) and issubclass(value.kind.cls, Container):
        return truth(frame, call(frame, Static(len), [value]))
    if size := call_special(frame, "__len__", value):
        return frame.b.emit(ops.NE, as_index(frame, size), 0)
    if isinstance(value, Instance):
        return TRUE
    cls = type(value.object)
    is_overridden = hasattr(cls, "__bool__") or hasattr(cls, "__len__")
    if is_overridden and not isinstance(value.object, str | int | Enum | None):
        return truth.default(frame, value)
    return const(bool(value.object), BOOL)
