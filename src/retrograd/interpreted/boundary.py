"""Nested values on their way into and out of the tier: their kinds, their floats, and copies."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from operator import is_not
from types import SimpleNamespace
from typing import Any

import numpy as np

from retrograd.interpreted.adoption import lift
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.elementwise import is_complex
from retrograd.interpreted.graph import plain
from retrograd.interpreted.reach import attributes_of, stripped
from retrograd.language.errors import CompileError
from retrograd.trees.fields import is_structured
from retrograd.trees.flatten import flatten
from retrograd.trees.kinds import CompoundKind, Kind, Static, float_leaves
from retrograd.trees.sorts import DictSort, InstanceSort, Split, copy_with, set_stored, split

_NUMBERS = int, float, complex, np.number, np.bool_, np.ndarray


def is_numbers(value: Any) -> bool:
    """A number, an array, or a list that the compiler takes for an array."""
    if type(value) is not list:
        return isinstance(value, _NUMBERS)
    level = value
    while level and all(type(each) is list for each in level):
        if len(set(map(len, level))) > 1:
            return False
        level = [item for row in level for item in row]
    classes = {type(plain(each)) for each in level}
    return classes <= {bool, int, float, np.float64} or classes == {np.float32}


def parts(value: Any) -> Split | None:
    """A container's sort and items, as from `split`. None for what cannot be built again."""
    if is_numbers(value):
        return None
    if isinstance(value, dict):
        return DictSort(tuple(value)), tuple(value.values())
    if type(value) is SimpleNamespace:
        return InstanceSort(SimpleNamespace, tuple(vars(value))), tuple(vars(value).values())
    found = split(value)
    return found if found and found[0].is_data else None


def kind_of(value: Any, is_strict: bool = False, around: tuple[int, ...] = ()) -> Kind:
    """A value's kind. What the compiler cannot hold is static; if `is_strict`, floats never are."""
    if is_structured(value):
        if is_strict and float_leaves(flatten((value,)).kinds[0]):
            raise TypeError(
                "only compiled code has a derivative by a structured array; pass its fields apart"
            )
        return Static(value)
    if is_numbers(value := lift(value)):
        try:
            return flatten((stripped(value),)).kinds[0]
        except (TypeError, OverflowError, CompileError):
            if is_strict and np.asarray(stripped(value)).dtype.kind in "fc":
                raise
            return Static(value)
    if id(value) in around or (found := parts(value)) is None:
        return Static(value)
    inner = (kind_of(item, is_strict, (*around, id(value))) for item in found[1])
    return CompoundKind(found[0], tuple(inner))


def floats_in(kind: Kind, value: Any) -> Iterator[Any]:
    """One number or array for each float leaf."""
    if not float_leaves(kind):
        return
    if (found := parts(value := lift(value))) is not None:
        for inner, item in zip(kind.children or (), found[1], strict=True):
            yield from floats_in(inner, item)
        return
    value = asarray(value) if isinstance(value, list | np.ndarray) else value
    yield from (value.real, value.imag) if is_complex(value) else (value,)


class Substitution:
    """Copies of containers around other leaves. What happens to a copy can be passed back."""

    def __init__(self) -> None:
        self.originals: dict[int, tuple[Any, Any]] = {}  # by the identity of what stands for each
        self._containers: list[tuple[Any, Any, list[Any]]] = []  # the last is what it held

    def of(self, kind: Kind, value: Any, change: Callable[[Any], Any]) -> Any:
        """`change` makes what stands for each number, array or list that holds floats."""
        if not float_leaves(kind):
            return value
        if (found := parts(value)) is None:
            if type(value) is list:
                return self._rows(value, change)
            made = change(value)
        else:
            pairs = zip(kind.children or (), found[1], strict=True)
            made = rebuilt(value, [self.of(inner, item, change) for inner, item in pairs])
            self._containers.append((value, made, _held(made)))
        self.originals[id(made)] = made, value
        return made

    def _rows(self, value: list[Any], change: Callable[[Any], Any]) -> Any:
        def nest(own: Any, array: Any) -> Any:
            made = (
                [nest(x, y) for x, y in zip(own, array, strict=True)]
                if type(own) is list
                else array
            )
            if type(own) is list:
                self._containers.append((own, made, _held(made)))
            self.originals[id(made)] = made, own
            return made

        return nest(value, change(asarray(value)))

    def original(self, value: Any) -> Any:
        if id(value) in self.originals:
            return self.originals[id(value)][1]
        return tuple(map(self.original, value)) if type(value) is tuple else value

    def pass_back(self) -> None:
        copies = Counter(id(original) for original, _, _ in self._containers)
        for original, made, before in self._containers:
            if len(now := _held(made)) != len(before) or any(map(is_not, now, before)):
                if copies[id(original)] > 1:
                    raise ValueError(
                        f"the derivative is ambiguous: one {type(original).__name__} occurs twice"
                        " among the arguments, and the function changes it; pass a copy"
                    )
                overwrite_items(original, made, self.original)


def _held(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return [*container, *container.values()]
    if isinstance(container, list | tuple):
        return list(container)
    return list(attributes_of(container).values())


def rebuilt(container: Any, items: list[Any]) -> Any:
    if isinstance(container, dict):
        made = copy.copy(container)
        for key, item in zip(container, items, strict=True):
            made[key] = item
        return made
    if type(container) is SimpleNamespace:
        return SimpleNamespace(**dict(zip(vars(container), items, strict=True)))
    return copy_with(container, items)


def overwrite_items(target: Any, source: Any, change: Callable[[Any], Any]) -> None:
    """Give a mutable container the items of another."""
    if isinstance(target, list):
        target[:] = map(change, source)
    elif isinstance(target, dict):
        items = {key: change(item) for key, item in source.items()}
        for key in target.keys() - items.keys():
            del target[key]
        for key, item in items.items():
            target[key] = item
    else:
        for name, item in attributes_of(source).items():
            set_stored(target, name, change(item))


def with_floats(kind: Kind, value: Any, leaves: Iterator[Any]) -> Any:
    """The inverse of `floats_in`."""

    def change(old: Any) -> Any:
        return next(leaves) + 1j * next(leaves) if is_complex(old) else next(leaves)

    return Substitution().of(kind, value, change)
