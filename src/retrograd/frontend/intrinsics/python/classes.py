"""Making instances, and the builtins that reach their attributes."""

import dataclasses
import inspect
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from retrograd.frontend.core.branches import choose
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read, read_fixed, read_global, read_member
from retrograd.frontend.core.operations import contains, get_item
from retrograd.frontend.core.values import (
    Compound,
    Maybe,
    Object,
    class_of,
    deferred,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.objects.closures import load_name
from retrograd.frontend.objects.exports import snapshot
from retrograd.frontend.objects.instances import new_instance
from retrograd.frontend.objects.links import new_object
from retrograd.frontend.objects.strings import known, on_known_text
from retrograd.frontend.objects.unions import distribute
from retrograd.frontend.objects.variables import variable_of
from retrograd.frontend.python.actions import error_state
from retrograd.frontend.python.attributes import (
    SuperSort,
    find_attribute,
    get_attribute,
    has_special,
    is_data_descriptor,
    member_of,
    set_attribute,
    set_field,
)
from retrograd.frontend.python.calls import Keywords, call, match_arguments
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import BOOL
from retrograd.language.signatures import signature_of
from retrograd.language.transforms import python_function
from retrograd.library.python import standard
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, UNBOUND, Static
from retrograd.trees.sorts import MISSING, SITE, Sort, TupleSort

_FROM_FACTORY = "<factory>"  # how a generated `__init__` shows such a default


@emits(type.__call__)
def construct(frame: Frame, made: Static, /, *args: Object, **keywords: Object) -> Object:
    cls = made.object
    if issubclass(cls, BaseException):
        return snapshot(frame, deferred(cls, cls, args, keywords))
    if cls is np.errstate:
        return error_state(frame, keywords)
    if issubclass(cls, Enum):
        is_listed = cls._missing_.__func__ is Enum._missing_.__func__  # type: ignore[attr-defined]
        if is_listed and known(tuple_of(args)) is MISSING:
            return call(frame, Static(standard.member_with), [made, *args])
        return on_known_text(cls, frame, *args)
    if issubclass(cls, tuple):
        fields = _arguments(frame, cls, cls.__new__, [made, *args], keywords)
        return Compound(TupleSort(cls), tuple(fields.values()))
    if inspect.isabstract(cls):
        frame.fail(TypeError, f"Can't instantiate abstract class {cls.__name__}")
    initialise = read_member(frame, cls.__mro__, "__init__")
    if inspect.isfunction(initialise) and not is_handwritten(initialise):
        return _generated_init(frame, cls, initialise, None, args, keywords)
    site = {} if dataclasses.is_dataclass(cls) else {SITE: Static(frame.site)}
    if not is_handwritten(python_function(initialise)):
        if args or (keywords and not issubclass(cls, SimpleNamespace)):
            raise frame.refusal(f"`{cls.__name__}` takes no arguments", "give it an `__init__`")
        return new_object(frame, cls, site | keywords)
    instance = new_instance(frame, cls, {**site})
    call(frame, Static(initialise), [instance, *args], keywords)
    return instance


@emits(object.__init__)
def _initialise_nothing(frame: Frame, instance: Object, /) -> Object:
    return NONE


@emits(is_handwritten)
def _inherited_init(
    frame: Frame, function: Static, instance: Object, /, *args: Object, **keywords: Object
) -> Object:
    """A generated `__init__` that the user's own calls."""
    _generated_init(frame, class_of(instance), function.object, instance, args, keywords)
    return NONE


def _generated_init(
    frame: Frame,
    cls: Any,
    function: Any,
    instance: Object | None,
    args: tuple[Object, ...],
    keywords: Keywords,
) -> Object:
    """What the `__init__` of a dataclass does, to a new instance if none is given."""
    owner = next((base for base in cls.__mro__ if vars(base).get("__init__") is function), None)
    if not dataclasses.is_dataclass(owner):
        raise frame.refusal(
            f"the source of {what(Static(function))} cannot be found", "write it in a file"
        )
    given, fields = _arguments(frame, owner, function, [NONE, *args], keywords), dict[str, Object]()
    for field in dataclasses.fields(owner):
        if (value := given.pop(field.name) if field.init else _default(frame, field)) is not None:
            fields[field.name] = value
    members = [read_member(frame, cls.__mro__, name) for name in (*fields, "__setattr__")]
    is_frozen = owner.__dataclass_params__.frozen  # type: ignore[union-attr]
    has_descriptors = any(
        hasattr(each, "__set__") and not inspect.ismemberdescriptor(each) for each in members
    )
    if instance is None and not has_descriptors and not is_handwritten(members[-1]):
        instance = new_object(frame, cls, fields)
    else:
        instance = instance or new_instance(frame, cls, {})
        for name, value in fields.items():
            (set_field if is_frozen else set_attribute)(frame, instance, name, value)
    if "__post_init__" in function.__code__.co_names:
        call(frame, get_attribute(frame, instance, "__post_init__"), [*given.values()])
    return instance


def _default(frame: Frame, field: dataclasses.Field[Any]) -> Object | None:
    if field.default_factory is not dataclasses.MISSING:
        context, frame.context = frame.context, f"{frame.context}{field.name} "
        made = call(frame, read_fixed(frame, field.default_factory), [])
        frame.context = context
        return frame.settled(made, f"the default of `{field.name}`")
    return None if field.default is dataclasses.MISSING else read_fixed(frame, field.default)


def _arguments(
    frame: Frame, cls: Any, function: Any, args: list[Object], keywords: Keywords
) -> dict[str, Object]:
    """Those of a generated constructor, after the first."""
    guard = frame.session.environment.guard
    guard((id(function), "__defaults__"), partial(getattr, function, "__defaults__"))
    if function.__kwdefaults__:
        guard((id(function), "named"), lambda: tuple((function.__kwdefaults__ or {}).items()))
    signature = signature_of(function)
    given = match_arguments(frame, f"`{cls.__name__}`", signature.bind, args, keywords)

    def default(name: str, value: Any) -> Object:
        is_made = type(value).__module__ == "dataclasses" and repr(value) == _FROM_FACTORY
        return (is_made and _default(frame, cls.__dataclass_fields__[name])) or read_fixed(
            frame, value
        )

    parameters = list(signature.parameters.items())[1:]
    return {name: given.get(name) or default(name, each.default) for name, each in parameters}


@emits(super)
def _super(frame: Frame, cls: Object | None = None, instance: Object | None = None, /) -> Object:
    cls = cls or read_global(frame, "__class__")
    if not isinstance(cls, Static) or not (instance or frame.scope.parameters):
        raise frame.refusal("`super` needs a method around it", "name the class and the instance")
    first = instance or load_name(frame, frame.scope.parameters[0].name)
    return Compound(SuperSort(cls.object), (first,))


def _name(frame: Frame, name: Object) -> str:
    if not isinstance(text := known(name), str):
        raise frame.refusal(f"expected a name, not {what(name)}", "write a constant string")
    return text


def _is_computed(frame: Frame, owner: Object, name: str) -> bool:
    """Whether the user's code may run to give the attribute, and so raise `AttributeError`."""
    member = member_of(frame, owner, name)
    if isinstance(member, property):
        return is_data_descriptor(frame, member)
    getter = read_member(frame, type(member).__mro__, "__get__")
    return is_handwritten(getter) or has_special(frame, owner, "__getattr__")


def _if_present(
    frame: Frame, owner: Object, name: str, present: Object | None, absent: Object
) -> Object:
    """`present`, or else the attribute itself, if there is one."""
    found = find_attribute(frame, owner, name)
    if isinstance(found, Maybe):
        return choose(frame, found.assigned, lambda: present or found.content, lambda: absent)
    is_there = found is not None or member_of(frame, owner, name) is not MISSING
    if not is_there and isinstance(owner, Compound) and owner.sort.is_partial:
        message = f"whether {what(owner)} that compiled code makes has `{name}` is not known"
        raise frame.refusal(message, "make it outside the function")
    return (present or found or get_attribute(frame, owner, name)) if is_there else absent


@emits(getattr)
def _get(frame: Frame, owner: Object, name: Object, default: Object | None = None, /) -> Object:
    def get(owner: Object, name: Object) -> Object:
        if default is None:
            return get_attribute(frame, owner, _name(frame, name))
        if _is_computed(frame, owner, _name(frame, name)):
            return call(frame, Static(standard.attribute_or), [owner, name, default])
        return _if_present(frame, owner, _name(frame, name), None, default)

    return distribute(frame, get, owner, name)


@emits(hasattr)
def _has(frame: Frame, owner: Object, name: Object, /) -> Object:
    def has(owner: Object) -> Object:
        if _is_computed(frame, owner, _name(frame, name)):
            return call(frame, Static(standard.has_attribute), [owner, name])
        return _if_present(frame, owner, _name(frame, name), literal(True), literal(False))

    return distribute(frame, has, owner)


@emits(setattr)
def _set(frame: Frame, owner: Object, name: Object, value: Object, /) -> Object:
    return distribute(frame, lambda n: set_attribute(frame, owner, _name(frame, n), value), name)


@emits(object.__setattr__)
def _set_plainly(frame: Frame, owner: Object, name: Object, value: Object, /) -> Object:
    set_field(frame, owner, _name(frame, name), value)
    return NONE


@emits(dataclasses.replace)
def _replace(frame: Frame, owner: Object, /, **changes: Object) -> Object:
    if not dataclasses.is_dataclass(cls := class_of(owner)):
        raise frame.refusal(f"expected a dataclass instance, not {what(owner)}", "use a dataclass")
    kept = [f.name for f in dataclasses.fields(cls) if f.init and f.name not in changes]
    fields = {name: get_attribute(frame, owner, name) for name in kept}
    return call(frame, Static(cls), [], fields | changes)


@emits(globals)
def _globals(frame: Frame) -> Object:
    return Compound(_GlobalsSort(), (Static(frame.function),))


@dataclasses.dataclass(frozen=True)
class _GlobalsSort(Sort):
    """The globals of its one item, a function."""

    def describe(self, count: int) -> str:
        return "dict of globals"


def _global(frame: Frame, names: Compound, key: Object) -> Object:
    assert isinstance(names.items[0], Static)
    space, name = names.items[0].object.__globals__, _name(frame, key)
    getter = partial(space.get, name, MISSING)
    return variable_of(frame, space, name) or read(frame, (id(space), name), getter) or UNBOUND


@get_item.register(_GlobalsSort)
def _among_globals(frame: Frame, names: Compound, key: Object) -> Object:
    return frame.content(_global(frame, names, key), _name(frame, key), KeyError)


@contains.register(_GlobalsSort)
def _is_global(frame: Frame, names: Compound, key: Object) -> Value:
    held = _global(frame, names, key)
    return held.assigned if isinstance(held, Maybe) else const(held != UNBOUND, BOOL)


@emits(vars)
def _vars(frame: Frame, owner: Object, /) -> Object:
    return get_attribute(frame, owner, "__dict__")
