"""Values whose kind depends on the path that was taken.

Note [Unions]. Where kinds have no common one, a variable holds them side by side, with a tag. An
operation on it branches on the tag, and the results meet again:

    total = 0                   total: an int or an array
    for row in rows:
        total = total + row     if(tag) { 0 + row } { total + row }: an array either way

None and a number often only hold the place of what comes later. An operation that is refused for
them raises TypeError at run time, should it meet them.
"""

from collections.abc import Callable
from functools import partial

from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.branches import choose
from retrograd.frontend.core.conversions import as_index, not_none
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, contains, items_of, truth
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Number,
    Object,
    class_of,
    has_sort,
    ir_values,
    is_sequence,
)
from retrograd.ir import ops
from retrograd.ir.nodes import Value
from retrograd.language.errors import CompileError
from retrograd.trees.kinds import NONE
from retrograd.trees.sorts import UnionSort


def is_union(value: Object) -> bool:
    return has_sort(value, UnionSort)


class Blank:
    """The class of an array of None, which only holds the place of a later array."""


def is_blank(value: Object) -> bool:
    """Whether it is None, or a list, a tuple or an array of nothing else."""
    if is_sequence(value) and value.items:
        return all(map(is_blank, value.items))
    return value == NONE or class_of(value) is Blank


def without_none(frame: Frame, value: Object) -> Object:
    """A value on a path where a test has shown that it is not None."""
    if not has_sort(value, UnionSort) or NONE not in value.items:
        return value
    b, which, options = frame.b, ir_values(value)[0], list(value.items[1:])
    del options[place := options.index(NONE)]
    tag = b.emit(ops.SELECT, b.emit(ops.LT, place, which), b.sub(which, 1), which)
    return value.rebuild([Number(tag), *options]) if len(options) > 1 else options[0]


def distribute(frame: Frame, function: Callable[..., Object], *values: Object) -> Object:
    """`function(*values)`, for whichever alternative each union among them turns out to be."""
    place = next((k for k, value in enumerate(values) if is_union(value)), None)
    if place is None:
        return function(*values)
    union = values[place]
    assert isinstance(union, Compound)
    which, options = ir_values(union)[0], union.items[1:]
    placeholders = [is_blank(each) or isinstance(each, Number) for each in options]
    refusals: list[CompileError] = []

    def arm(position: int) -> Object:
        chosen = (*values[:place], options[position], *values[place + 1 :])
        try:
            with frame.functions.tentatively():
                return computed(frame, distribute(frame, function, *chosen))
        except CompileError as refusal:
            refusals.append(refusal)
            is_only_hope = not is_blank(options[position]) and all(placeholders)
            if not placeholders[position] or is_only_hope or len(refusals) == len(options):
                raise
            frame.fail(TypeError, str(refusal).partition("\n")[0])

    def among(start: int, stop: int) -> Object:
        if stop - start == 1:
            return arm(start)
        middle = (start + stop) // 2
        is_early = frame.b.emit(ops.LT, which, middle)
        return choose(frame, is_early, partial(among, start, middle), partial(among, middle, stop))

    return among(0, len(options))


def on_present(
    frame: Frame,
    function: Callable[..., Object],
    *values: Object,
    exception: type[Exception] = TypeError,
) -> Object:
    """As `distribute`, for an operation that None does not have."""
    return distribute(frame, function, *(not_none(frame, each, exception) for each in values))


@truth.register(UnionSort)
def _truth(frame: Frame, union: Compound) -> Value:
    return truth(frame, distribute(frame, lambda each: Number(truth(frame, each)), union))


@contains.register(UnionSort)
def _contains(frame: Frame, union: Compound, item: Object) -> Value:
    return truth(frame, on_present(frame, lambda each: Number(contains(frame, each, item)), union))


@items_of.register(UnionSort)
def _items(frame: Frame, union: Compound) -> Items:
    if (present := not_none(frame, union)) is not union:
        return items_of(frame, present)
    growing: list[Instance] = []

    def count(option: Object) -> Object:
        growing.extend((items := items_of(frame, option)).growing)
        return Number(items.count)

    def item(position: Value, option: Object) -> Object:
        return items_of(frame, option).item(position)

    total = as_index(frame, distribute(frame, count, union))
    return Items(total, lambda k: distribute(frame, partial(item, k), union), False, tuple(growing))
