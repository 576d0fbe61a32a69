"""Builtins that make or consume something to loop over."""

import ast
import itertools
from contextlib import suppress
from functools import partial, reduce

import numpy as np

from retrograd.frontend.core.branches import speculating
from retrograd.frontend.core.conversions import as_index, as_number, constant_truth, widen
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import items_of
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Number,
    Object,
    class_of,
    has_sort,
    is_sequence,
    kind_of,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.objects.closures import freeze
from retrograd.frontend.objects.columns import new_container
from retrograd.frontend.objects.iterators import (
    EnumerateSort,
    ProductSort,
    ReversedSort,
    Suspended,
    ZipSort,
    is_iterator,
    length,
    unpack,
)
from retrograd.frontend.objects.ranges import Prange, is_range
from retrograd.frontend.python.attributes import call_special, has_special
from retrograd.frontend.python.calls import call, cursor_over
from retrograd.frontend.python.containers import (
    allow_any_length,
    make_dict,
    on_sequences,
    tuple_of_any_length,
)
from retrograd.frontend.python.syntax.comprehensions import (
    Sink,
    all_items,
    consume,
    is_generator,
    is_lazy,
    iterated,
    list_of,
)
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Const, OpCode, Value
from retrograd.ir.types import BOOL
from retrograd.language.errors import CompileError
from retrograd.language.loops import prange
from retrograd.library.python import containers, iteration, sequences
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, NumberKind, Static
from retrograd.trees.sorts import RANGE, SLICE, DictSort, ViewSort

_ZERO, _ONE, _NO = literal(0), literal(1), literal(False)
_EMPTY = tuple_of(())


@emits(range)
def make_range(
    frame: Frame, first: Object, stop: Object | None = None, step: Object = _ONE, /
) -> Compound:
    bounds = (_ZERO, first, step) if stop is None else (first, stop, step)
    values = [as_index(frame, bound) for bound in bounds]
    frame.b.check(frame.b.emit(ops.NE, values[2], 0), ValueError, "range() arg 3 must not be zero")
    return Compound(RANGE, tuple(map(Number, values)))


@emits(prange)
def make_prange(
    frame: Frame,
    first: Object,
    stop: Object | None = None,
    step: Object = _ONE,
    /,
    *,
    independent: Object = _NO,
) -> Object:
    promised = constant_truth(frame, independent, "independent")
    return Compound(Prange(promised), make_range(frame, first, stop, step).items)


@emits(slice)
def make_slice(
    frame: Frame, first: Object, stop: Object | None = None, step: Object = NONE, /
) -> Object:
    return Compound(SLICE, (NONE, first, step) if stop is None else (first, stop, step))


@emits(enumerate)
def make_enumerate(frame: Frame, iterable: Object, start: Object = _ZERO) -> Object:
    iterable = iterated(frame, iterable)
    if is_lazy(iterable):
        return call(frame, Static(iteration.numbered), [iterable, start])
    return Compound(EnumerateSort(), (iterable, Number(as_index(frame, start))))


@emits(reversed)
def make_reversed(frame: Frame, sequence: Object, /) -> Object:
    if is_iterator(sequence):
        raise frame.refusal(f"{what(sequence)} is not reversible", "loop over a reversed range")
    return Compound(ReversedSort(), (sequence,))


@emits(zip)
def make_zip(frame: Frame, *iterables: Object, strict: Object = _NO) -> Object:
    iterables = tuple(iterated(frame, each) for each in iterables)
    if lazy := [k for k, each in enumerate(iterables) if is_lazy(each)]:
        if len(lazy) > 1 or constant_truth(frame, strict, "strict"):
            message = "`zip` can take only one generator, and then cannot be strict"
            raise frame.refusal(message, "make a list of the others first")
        sides = (
            Compound(ZipSort(), side) for side in (iterables[: lazy[0]], iterables[lazy[0] + 1 :])
        )
        before, after = (side if side.items else NONE for side in sides)
        return call(frame, Static(iteration.zipped), [before, iterables[lazy[0]], after])
    if constant_truth(frame, strict, "strict"):
        for other in iterables[1:]:
            same = frame.b.emit(ops.EQ, length(frame, iterables[0]), length(frame, other))
            frame.b.check(same, ValueError, "the arguments of zip() differ in length")
    return Compound(ZipSort(), iterables)


@emits(itertools.product)
def make_product(frame: Frame, *iterables: Object, repeat: Object = _ONE) -> Object:
    # Python reads them all before the first trip, so they must not be able to change.
    iterables = tuple(
        x if is_range(x) or is_sequence(x) else make_list(frame, x) for x in iterables
    )
    if not isinstance(times := as_index(frame, repeat), Const):
        raise frame.refusal("`repeat` must be a constant", "write the number in this call")
    if times.value < 0:
        frame.fail(ValueError, "repeat argument cannot be negative")
    repeated = on_sequences(frame, ast.Mult(), tuple_of(iterables), Number(times))
    return Compound(ProductSort(), tuple(all_items(frame, repeated)))


@emits(np.ndindex)
def make_ndindex(frame: Frame, *shape: Object) -> Object:
    if len(shape) == 1 and is_sequence(shape[0]) and class_of(shape[0]) is not list:
        shape = shape[0].items
    for extent in shape:
        usable = frame.b.emit(ops.LE, 0, as_index(frame, extent))
        frame.b.check(usable, ValueError, "negative dimensions are not allowed")
    return make_product(frame, *(make_range(frame, extent) for extent in shape))


@emits(len)
def count(frame: Frame, sized: Object, /) -> Object:
    if isinstance(sized, Number) or sized == NONE:
        raise frame.mistake(TypeError, f"{what(sized)} has no len()", "test with np.ndim")
    if isinstance(sized, Static) and isinstance(sized.object, str):
        return literal(len(sized.object))
    return call_special(frame, "__len__", sized) or Number(length(frame, sized))


@emits(tuple)
def make_tuple(frame: Frame, iterable: Object = _EMPTY, /) -> Object:
    with suppress(CompileError), speculating(frame):
        return tuple_of(all_items(frame, iterable))
    allow_any_length(frame, f"the length of {what(iterable)} is not a small constant")
    return tuple_of_any_length(frame, iterable)


@emits(iter)
def make_iterator(frame: Frame, iterable: Object, /) -> Object:
    if has_special(frame, iterable, "__next__") or is_lazy(iterable):
        return iterable
    if isinstance(iterable, Number):
        raise frame.mistake(TypeError, f"{what(iterable)} is not iterable", "test with np.ndim")
    return call_special(frame, "__iter__", iterable) or cursor_over(frame, iterable)


@emits(next)
def take_next(frame: Frame, iterator: Object, /, *default: Object) -> Object:
    has_state = has_special(frame, iterator, "__next__")
    if not (has_state or is_iterator(iterator)):
        raise frame.refusal(f"{what(iterator)} is not an iterator", "call `iter` on it first")
    if has_state and not default:
        return call_special(frame, "__next__", iterator) or NONE
    return call(frame, Static(iteration.first), [iterator, *default])


@emits(list)
def make_list(frame: Frame, iterable: Object = _EMPTY, /) -> Object:
    return list_of(frame, iterated(frame, iterable))


@emits(dict)
def make_mapping(frame: Frame, source: Object = _EMPTY, /, **named: Object) -> Object:
    if issubclass(class_of(source), dict):
        source = call(frame, Static(dict.items), [source])
    pairs = list_of(frame, source)
    if is_sequence(pairs):
        known = [unpack(frame, pair, 2) for pair in pairs.items]
        return make_dict(
            frame, [(k, v) for k, v in known] + [(Static(k), v) for k, v in named.items()]
        )
    made = new_container(frame, containers.Dict, frame.site)
    call(frame, Static(iteration.update), [made, pairs], named)
    return made


@emits(reduce)
def fold(
    frame: Frame, function: Object, iterable: Object, initial: Object | None = None, /
) -> Object:
    if initial is None:
        return call(frame, Static(sequences.fold_from_first), [function, iterable])
    if is_generator(iterable):
        sink = Sink("_total = _step(_total, _item)", helpers={"_step": freeze(frame, function)})
        return consume(frame, iterable, sink, initial)
    return call(frame, Static(sequences.fold), [function, iterable, initial])


@emits(any)
def any_true(frame: Frame, iterable: Object, /) -> Object:
    if is_generator(iterable):
        return consume(frame, iterable, Sink("if _item: return True"), Number(FALSE))
    return call(frame, Static(sequences.any_true), [iterable])


@emits(all)
def all_true(frame: Frame, iterable: Object, /) -> Object:
    if is_generator(iterable):
        return consume(frame, iterable, Sink("if not _item: return False"), Number(TRUE))
    return call(frame, Static(sequences.all_true), [iterable])


def _extreme(
    code: OpCode, frame: Frame, first: Object, /, *others: Object, **options: Object
) -> Object:
    b, empty = frame.b, f"{code.name}() arg is an empty sequence"
    first = first if others else iterated(frame, first)
    candidates = [first, *others] if others else list(first.children or ())
    is_general = isinstance(first, Instance) or has_sort(first, Suspended | ViewSort | DictSort)
    if (
        options
        or is_general
        or (not is_generator(first) and not is_range(first) and any(map(_is_object, candidates)))
    ):
        iterable = tuple_of(candidates) if others else first
        return call(frame, Static(iteration.extreme), [iterable, literal(code is ops.MAX)], options)
    if is_generator(first) and not others:
        sink = Sink(
            "_best = _pick(_best, _item) if _total else _item; _total = True",
            f"if not _total: raise _error({empty!r})\nreturn _best",
            {"_pick": Static(min if code is ops.MIN else max), "_error": Static(ValueError)},
        )
        return consume(frame, first, sink, _NO)
    if others or (is_sequence(first) and first.items):
        return reduce(partial(_better, frame, code), (as_number(frame, x) for x in candidates))
    items = items_of(frame, first)
    if (any_items := b.emit(ops.LT, 0, items.count)) is FALSE:
        frame.fail(ValueError, empty)
    b.check(any_items, ValueError, empty)
    start = as_number(frame, items.item(as_index(frame, _ZERO)))

    def step(trip: Value, best: Value) -> list[Value]:
        item = as_number(frame, items.item(b.add(trip, 1)))
        return [_better(frame, code, Number(best, start.weak), item).value]

    return Number(b.for_loop(b.sub(items.count, 1), [start.value], step)[0], start.weak)


emits(min)(partial(_extreme, ops.MIN))
emits(max)(partial(_extreme, ops.MAX))


def _is_object(value: Object) -> bool:
    return isinstance(value, Instance) or class_of(value) in (tuple, list, str)


def _better(frame: Frame, code: OpCode, x: Number, y: Number) -> Number:
    kind = frame.join(kind_of(x), kind_of(y))
    if not isinstance(kind, NumberKind):
        message = f"{code.name} of {what(x)} and {what(y)} has no one type"
        raise frame.refusal(message, "convert one of them")
    if kind.type == BOOL:
        code = ops.AND if code is ops.MIN else ops.OR
    return Number(frame.b.emit(code, *widen(frame, x, kind), *widen(frame, y, kind)), kind.weak)
