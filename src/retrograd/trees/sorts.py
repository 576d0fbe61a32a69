"""The sorts of container. A sort is all that a container is, apart from its items.

To add one, subclass `Sort`. If Python passes such values in, list it in `PYTHON_SORTS`. What
compiled code can do with it is registered with the operations of `frontend/core/operations.py`.
"""

from __future__ import annotations

import copy
import dataclasses
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache, partial
from types import MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from retrograd.language.transforms import Wrapped
from retrograd.library.complexes.storage import from_parts
from retrograd.library.random.states import engine_of, read_state
from retrograd.trees.fields import RECORD_OF, fields_of, from_fields, is_structured
from retrograd.trees.limits import DEEPEST_VALUE, MOST_ITEMS
from retrograd.trees.subclasses import acts_as, is_ordinary, is_typed
from retrograd.trees.variables import Variable
from retrograd.trees.walk import fold, nodes

MISSING = object()  # in place of a field or a variable that has no value
SITE = "<site>"  # the hidden field that says where compiled code made an instance

Split: TypeAlias = tuple["Sort", Sequence[Any]]

_TUPLE_METHODS = [f"__{n}__" for n in ("eq", "ne", "lt", "le", "gt", "ge", "iter", "len", "bool")]


@dataclass(frozen=True)
class Sort:
    """The base of all sorts. Containers join only if their sorts are equal."""

    is_data: ClassVar[bool] = False  # it can be built again around other items
    is_differentiable: ClassVar[bool] = False  # the floats in it can be differentiated by
    is_mutable: ClassVar[bool] = False
    is_partial: ClassVar[bool] = False  # the real object has more attributes than its `labels`

    @classmethod
    def split(cls, value: Any) -> Split | None:
        """The sort and the items of a Python value, if it is of this class of sorts."""
        return None

    def build(self, items: list[Any]) -> Any:
        """The Python value with these items. Only data can be built."""
        return None

    @property
    def python_class(self) -> type:
        return object

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the items, if they have any."""
        return ()

    def describe(self, count: int) -> str:
        named = type(self) if self.python_class is object else self.python_class
        return named.__name__.lower() if named is type(self) else named.__name__


@dataclass(frozen=True)
class DataSort(Sort):
    is_data = is_differentiable = True


@dataclass(frozen=True)
class TupleSort(DataSort):
    """A tuple or a named tuple."""

    cls: type = tuple

    @classmethod
    def split(cls, value: Any) -> Split | None:
        own = type(value)
        if own is tuple:
            return TUPLE, value
        return (
            (TupleSort(own), value)
            if isinstance(value, tuple) and hasattr(own, "_fields")
            else None
        )

    def build(self, items: list[Any]) -> Any:
        return tuple.__new__(self.cls, items)

    @property
    def python_class(self) -> type:
        return self.cls

    @property
    def labels(self) -> tuple[str, ...]:
        return getattr(self.cls, "_fields", ())

    @property
    def is_plain(self) -> bool:
        """Whether it compares, loops and tests as a tuple does."""
        return self.cls is tuple or all(
            getattr(self.cls, name, None) is getattr(tuple, name, None) for name in _TUPLE_METHODS
        )

    def describe(self, count: int) -> str:
        return f"{self.cls.__name__} of {count}"


@dataclass(frozen=True)
class ContentsSort(DataSort):
    """A container of Python's whose contents can change, and are then written back."""

    is_mutable = True


@dataclass(frozen=True)
class ListSort(ContentsSort):
    """A list that compiled code never changes. See Note [Containers]."""

    origin: Hashable = dataclasses.field(default=None, compare=False)

    python_class = list

    @classmethod
    def split(cls, value: Any) -> Split | None:
        if is_typed(value, "List"):
            return LIST, list(value)
        return (LIST, value) if type(value) is list else None

    def build(self, items: list[Any]) -> Any:
        return items

    def describe(self, count: int) -> str:
        return f"list of {count}"


@dataclass(frozen=True)
class DictSort(ContentsSort):
    """A dict with these keys, which are mostly strings."""

    names: tuple[Any, ...]
    origin: Hashable = dataclasses.field(default=None, compare=False)  # see Note [Containers]

    python_class = dict

    @classmethod
    def split(cls, value: Any) -> Split | None:
        if (type(value) is dict or is_typed(value, "Dict")) and all(map(is_key, value)):
            return DictSort(tuple(value)), tuple(value.values())
        return None

    def build(self, items: list[Any]) -> Any:
        return {k: v for k, v in zip(self.names, items, strict=True) if v is not MISSING}

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names


@dataclass(frozen=True)
class ViewSort(Sort):
    """What this method gives of its one item, a dict: `keys`, `values` or `items`."""

    method: str
    is_data = True

    def build(self, items: list[Any]) -> Any:
        return getattr(items[0], self.method)()

    @property
    def python_class(self) -> type:
        return type(self.build([{}]))

    def describe(self, count: int) -> str:
        return "view of a dict"


@dataclass(frozen=True)
class SetSort(ContentsSort):
    """A set that compiled code never changes, in the order in which Python loops over it."""

    cls: type = set
    origin: Hashable = dataclasses.field(default=None, compare=False)

    is_differentiable = False

    @classmethod
    def split(cls, value: Any) -> Split | None:
        is_set = type(value) in (set, frozenset) and all(map(is_key, value))
        return (SetSort(type(value)), tuple(value)) if is_set else None

    def build(self, items: list[Any]) -> Any:
        return self.cls(items)

    @property
    def python_class(self) -> type:
        return self.cls


@dataclass(frozen=True)
class CollectionSort(ContentsSort):
    """A deque, or a dict from `collections` with these keys. Its items are its values."""

    cls: type
    setting: Any  # its `maxlen` or `default_factory`
    names: tuple[Any, ...] = ()

    @classmethod
    def split(cls, value: Any) -> Split | None:
        own = type(value)
        if own is deque:
            return CollectionSort(own, value.maxlen), tuple(value)
        if own in (defaultdict, OrderedDict, Counter) and all(map(is_key, value)):
            factory = getattr(value, "default_factory", None)
            return CollectionSort(own, factory, tuple(value)), tuple(value.values())
        return None

    def build(self, items: list[Any]) -> Any:
        contents = items if self.cls is deque else zip(self.names, items, strict=True)
        return collection(self.cls, self.setting, contents)

    @property
    def python_class(self) -> type:
        return deque if self.cls is deque else dict  # a plain dict serves as its tangent

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names


def collection(cls: Any, setting: Any, contents: Iterable[Any]) -> Any:
    """A container with these items or, if it is a dict, with these pairs."""
    if cls is deque:
        return deque(contents, setting)
    if cls is defaultdict:
        return defaultdict(setting, contents)
    return cls(dict(contents) if issubclass(cls, dict) else contents)


def is_key(key: Any) -> bool:
    """Whether it can be part of a dict's sort."""
    if type(key) is tuple:
        return all(map(is_key, key))
    return isinstance(key, str | Enum) or type(key) is int


@dataclass(frozen=True)
class InstanceSort(DataSort):
    """An instance of a dataclass or an ordinary class, which has these attributes."""

    cls: Any
    names: tuple[str, ...]

    is_mutable = True

    @classmethod
    def split(cls, value: Any) -> Split | None:
        if isinstance(value, Variable):
            return InstanceSort(Variable, (value.name,)), [value.read(MISSING)]
        if dataclasses.is_dataclass(value):
            if isinstance(value, type | Wrapped):
                return None
        elif not (is_ordinary(type(value)) and _attributes(value) and _is_data(value)):
            return None
        state = _attributes(value)
        return InstanceSort(type(value), tuple(state)), list(state.values())

    def build(self, items: list[Any]) -> Any:
        is_native = issubclass(self.cls, SimpleNamespace)
        return self.fill((SimpleNamespace if is_native else object).__new__(self.cls), items)

    def fill(self, instance: Any, items: list[Any]) -> Any:
        for name, item in zip(self.names, items, strict=True):
            if item is not MISSING and name != SITE:
                set_stored(instance, name, item)
        return instance

    @property
    def python_class(self) -> Any:
        return self.cls

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names


def _attributes(instance: Any) -> dict[str, Any]:
    """What it stores, read with no help from its class. A dataclass's fields come first."""
    cls: Any = type(instance)
    state, (slots, declared) = dict(getattr(instance, "__dict__", ())), _storage_of(cls)
    for name, slot in slots:
        with suppress(AttributeError):
            state[name] = slot.__get__(instance)
    if declared is None or tuple(state) == declared:
        return state
    for name in declared:
        if name not in state and not hasattr(default := getattr(cls, name, _attributes), "__get__"):
            state[name] = default
    return {name: state[name] for name in (*declared, *sorted(state)) if name in state}


@lru_cache(maxsize=256)
def _storage_of(cls: type) -> tuple[list[tuple[str, Any]], tuple[str, ...] | None]:
    """Its slots and, if it is a dataclass, the names of its fields."""
    members = (
        each for base in cls.__mro__ if "__slots__" in vars(base) for each in vars(base).items()
    )
    slots = [(name, slot) for name, slot in members if isinstance(slot, MemberDescriptorType)]
    if not dataclasses.is_dataclass(cls):
        return slots, None
    return slots, tuple(field.name for field in dataclasses.fields(cls))


def set_stored(instance: Any, name: str, value: Any) -> None:
    """Assign an attribute without the hooks of its class, which compiled code has already run."""
    if isinstance(instance, Variable):
        instance.write(value)
    elif isinstance(getattr(type(instance), name, None), MemberDescriptorType):
        object.__setattr__(instance, name, value)
    else:
        vars(instance)[name] = value


def _is_data(root: Any) -> bool:
    """Whether all that an object reaches can be taken apart. If not, it is known by identity."""
    budget = MOST_ITEMS // 2

    def holds(value: Any, around: tuple[int, ...]) -> bool:
        nonlocal budget
        if is_structured(value):
            return True
        if isinstance(value, np.ndarray | np.number):
            is_plain = not isinstance(value, np.ndarray) or acts_as(value, np.ndarray)
            return is_plain and value.dtype.char in "?bhilqBHILQfdFD"
        if isinstance(value, int):
            return -(2**63) <= value < 2**63
        if type(value) is list and set(map(type, value)) <= {float, np.float64}:
            return True
        if isinstance(value, float | str | None):
            return True
        is_instance = is_ordinary(type(value)) or dataclasses.is_dataclass(type(value))
        items = [*(_attributes(value).values() if is_instance else python_children(value) or ())]
        budget -= len(items)
        if id(value) in around or budget < 0 or len(around) > DEEPEST_VALUE // 2:
            return False
        return all(holds(item, (*around, id(value))) for item in items)

    return holds(root, ())


@dataclass(frozen=True)
class PartialSort(DataSort):
    """Its items are the function, a tuple of arguments and a dict of keywords."""

    python_class = partial

    @classmethod
    def split(cls, value: Any) -> Split | None:
        return (
            (PARTIAL, (value.func, value.args, value.keywords)) if type(value) is partial else None
        )

    def build(self, items: list[Any]) -> Any:
        return partial(items[0], *items[1], **items[2]) if callable(items[0]) else None


@dataclass(frozen=True)
class MethodSort(Sort):
    """A bound method. Its items are the function and its owner."""

    is_differentiable = True
    python_class = MethodType

    @classmethod
    def split(cls, value: Any) -> Split | None:
        return (METHOD, (value.__func__, value.__self__)) if type(value) is MethodType else None


@dataclass(frozen=True)
class _Bounds(Sort):
    labels = "start", "stop", "step"

    @classmethod
    def split(cls, value: Any) -> Split | None:
        sort = {range: RANGE, slice: SLICE}.get(type(value))
        return (sort, (value.start, value.stop, value.step)) if sort else None


@dataclass(frozen=True)
class RangeSort(_Bounds):
    python_class = range


@dataclass(frozen=True)
class SliceSort(_Bounds):
    python_class = slice


@dataclass(frozen=True)
class ComplexSort(DataSort):
    """A complex number or array. Its items are the real part and the imaginary part."""

    python_class = complex

    @classmethod
    def split(cls, value: Any) -> Split | None:
        if isinstance(value, np.ndarray):
            if value.dtype.kind != "c" or not acts_as(value, np.ndarray):
                return None
            value = np.asarray(value)
        elif type(value) not in (complex, np.complex64, np.complex128):
            return None
        return COMPLEX, (value.real, value.imag)

    def build(self, items: list[Any]) -> Any:
        return from_parts(*items)

    def describe(self, count: int) -> str:
        return "complex value"


@dataclass(frozen=True)
class StructuredSort(DataSort):
    """A structured array, or a record. Its items are an array for each field."""

    dtype: np.dtype[Any]
    cls: type

    @classmethod
    def split(cls, value: Any) -> Split | None:
        if not is_structured(value):
            return None
        return StructuredSort(value.dtype, type(value)), fields_of(value)

    def build(self, items: list[Any]) -> Any:
        return from_fields(self.dtype, self.cls, items)

    @property
    def python_class(self) -> type:
        return self.cls

    @property
    def labels(self) -> tuple[str, ...]:
        return self.dtype.names or ()

    def describe(self, count: int) -> str:
        return "structured array" if self.cls in RECORD_OF else "record"


@dataclass(frozen=True)
class RandomSort(Sort):
    """A random generator. Its one item is its state, as an array of words."""

    cls: type

    is_mutable = True

    @classmethod
    def split(cls, value: Any) -> Split | None:
        engine = engine_of(value)
        return None if engine is None else (RandomSort(type(value)), (read_state(engine),))

    @property
    def python_class(self) -> type:
        return self.cls


@dataclass(frozen=True)
class MaybeSort(DataSort):
    """A variable that only some paths assign. Its items are whether it is, and its content."""

    def build(self, items: list[Any]) -> Any:
        return items[1] if items[0] else MISSING


@dataclass(frozen=True)
class UnionSort(DataSort):
    """One of several kinds of value. Its items are which one, then each. See Note [Unions]."""

    def build(self, items: list[Any]) -> Any:
        which, *alternatives = items
        if which is not None:
            return alternatives[which]
        # A derivative has no tag, but the arrays of an alternative that was not taken are empty.
        possible = [each for each in alternatives if each is not None and not _is_blank(each)]
        arrays = [each for each in possible if isinstance(each, np.ndarray)]
        if len(possible) > 1 and len(arrays) != 1:
            raise TypeError("a derivative needs a result that has one structure on every path")
        return (arrays or possible or [None])[0]


def _is_blank(value: Any) -> bool:
    return any(isinstance(v, np.ndarray) and not v.size for v in nodes(value, python_children))


@dataclass(frozen=True)
class ColumnSort(Sort):
    """Any number of values of one kind. Its items are an array for each of that kind's types."""

    item: Any


@dataclass(frozen=True)
class DeferredSort(Sort):
    """What `function` gives, once Python has its items: a tuple of arguments and a dict.

    Compiled code can only hand such a value on, as it does a message or an exception.
    """

    function: Callable[..., Any]
    cls: type

    is_data = True

    def build(self, items: list[Any]) -> Any:
        return self.function(*items[0], **items[1])

    @property
    def python_class(self) -> type:
        return self.cls

    def describe(self, count: int) -> str:
        return "string that is made at run time" if self.cls is str else self.cls.__name__


UNION = UnionSort()
TUPLE, LIST, PARTIAL, METHOD = TupleSort(), ListSort(), PartialSort(), MethodSort()
RANGE, SLICE, MAYBE = RangeSort(), SliceSort(), MaybeSort()
COMPLEX = ComplexSort()

PYTHON_SORTS: list[type[Sort]] = [
    TupleSort,
    ListSort,
    DictSort,
    SetSort,
    CollectionSort,
    ComplexSort,
    StructuredSort,
    RandomSort,
    InstanceSort,
    PartialSort,
    MethodSort,
    _Bounds,
]


def split(value: Any) -> Split | None:
    """The sort and the items of a Python container; None for anything else."""
    for sort in PYTHON_SORTS:
        if (found := sort.split(value)) is not None:
            return found
    return None


def python_children(value: Any) -> Sequence[Any] | None:
    """The `children` with which `trees.walk` walks Python's own values."""
    return found[1] if (found := split(value)) else None


def sort_of(container: Any) -> Sort:
    found = split(container)
    assert found is not None
    return found[0]


def is_sequence_sort(sort: Sort) -> bool:
    """Whether it is a list, a tuple, or a named tuple that acts as one."""
    return isinstance(sort, ListSort) or (isinstance(sort, TupleSort) and sort.is_plain)


def copy_with(container: Any, items: list[Any]) -> Any:
    """A container like this one, with other items. An instance keeps its hidden state."""
    sort = sort_of(container)
    if isinstance(sort, InstanceSort):
        return sort.fill(copy.copy(container), items)
    return sort.build(items)


def map_leaves(
    value: Any, change: Callable[[Any], Any], build: Callable[[Any, list[Any]], Any] = copy_with
) -> Any:
    """A copy of the tuples, lists, dicts and instances in a value, with all else changed."""

    def children(value: Any) -> Sequence[Any] | None:
        found = split(value)
        return found[1] if found and found[0].is_data and found[0] != PARTIAL else None

    return fold(value, change, build, children)
