"""Columns, which hold any number of values of one kind, and the containers made of them."""

import zlib
from collections.abc import Sequence
from enum import Enum

from retrograd.frontend.core.conversions import as_index, as_number, widen
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import get_item
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    NdArray,
    Number,
    Object,
    assemble,
    class_of,
    has_sort,
    ir_values,
    is_sequence,
    kind_of,
    literal,
    what,
)
from retrograd.frontend.objects.closures import storable
from retrograd.frontend.objects.instances import admitting, load_field, new_instance, store_field
from retrograd.frontend.objects.unions import distribute, is_union
from retrograd.ir import ops
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import F64, I64, is_float
from retrograd.library.python import containers
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, NOTHING, Kind, Static, column_kind, ir_types
from retrograd.trees.sorts import SITE, ColumnSort, DeferredSort

_GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # multiplying by it stirs the low bits into the high ones
_FRACTIONS = 1024  # floats that are closer than one of these share a bucket


def new_container(
    frame: Frame, cls: type[containers.Container], site: str, **fields: Object
) -> Instance:
    columns = dict.fromkeys(cls.COLUMNS, Compound(ColumnSort(NOTHING), ()))
    counters = dict.fromkeys(cls.COUNTERS, literal(0))
    return new_instance(frame, cls, {SITE: Static(site), **columns, **counters, **fields})


def sized_list(frame: Frame, site: str, size: Value) -> Instance:
    """A list whose items are yet to be written."""
    made = new_container(frame, containers.List, site, _size=Number(size), _room=Number(size))
    _relocate(frame, made, Static("_items"), Number(size), *[literal(0)] * 3)
    return made


def filled_list(frame: Frame, site: str, items: Sequence[Object]) -> Instance:
    made = sized_list(frame, site, const(len(items)))
    for position, item in enumerate(items):
        _write(frame, made, Static("_items"), literal(position), item)
    return made


def size_of(frame: Frame, container: Instance) -> Value:
    return as_index(frame, load_field(frame, container, "_size"))


def item_at(frame: Frame, container: Instance, column: str, position: Value) -> Object:
    if "_start" in container.kind.names:
        position = frame.b.add(position, as_index(frame, load_field(frame, container, "_start")))
    return get_item(frame, load_field(frame, container, column), Number(position))


def item_kind(frame: Frame, container: Instance, column: str) -> Kind:
    return _column(frame, container, column)[0]


def _column(frame: Frame, owner: Instance, name: str) -> tuple[Kind, list[Value]]:
    column = load_field(frame, owner, name)
    assert isinstance(column, Compound) and isinstance(column.sort, ColumnSort)
    return column.sort.item, ir_values(column)


@get_item.register(ColumnSort)
def _read(frame: Frame, column: Compound, index: Object) -> Object:
    assert isinstance(column.sort, ColumnSort)
    if column.sort.item == NOTHING:  # nothing is ever stored, so control does not get here
        frame.fail(IndexError, "the container is empty")
    position = as_index(frame, index)
    values = (frame.b.load(array, [position]) for array in ir_values(column))
    return frame.settled(assemble(column.sort.item, values), "an item of this container")


@emits(containers.write)
def _write(frame: Frame, owner: Instance, name: Static, index: Object, value: Object) -> Object:
    value = storable(frame, value)
    owner = admitting(frame, owner, name.object, column_kind(kind_of(value)))
    kind, arrays = _column(frame, owner, name.object)
    for array, each in zip(arrays, widen(frame, value, kind), strict=True):
        frame.b.store(array, each, [as_index(frame, index)])
    return NONE


@emits(containers.relocate)
def _relocate(frame: Frame, owner: Instance, name: Static, *numbers: Object) -> Object:
    b, (room, start, count, to) = frame.b, (as_index(frame, each) for each in numbers)
    kind, old = _column(frame, owner, name.object)
    new = [b.alloc(type, [room]) for type in ir_types(kind)]

    def copy(k: Value) -> None:
        for source, target in zip(old, new, strict=True):
            b.store(target, b.load(source, [b.add(start, k)]), [b.add(to, k)])

    if count is not const(0):
        b.for_loop(count, (), copy)
    arrays = map(b.coerce, new, ir_types(column_kind(kind)))
    store_field(frame, owner, name.object, Compound(ColumnSort(kind), tuple(map(NdArray, arrays))))
    return NONE


@emits(containers.bucket)
def _bucket(frame: Frame, key: Object, count: Object) -> Object:
    b = frame.b
    stirred = b.emit(ops.SHR, b.mul(_hash(frame, key), _GOLDEN), 32)
    return Number(b.emit(ops.AND, stirred, b.sub(as_index(frame, count), 1)))


def require_key(frame: Frame, key: Object) -> None:
    """Refuse it before a dict is promoted for its sake, since unrolling may make it a constant."""
    if has_sort(key, DeferredSort):
        raise frame.refusal(f"{what(key)} cannot be a key", "use a tuple, such as ('w', k)")


def _hash(frame: Frame, key: Object) -> Value:
    """The same for keys that are equal."""
    b = frame.b
    require_key(frame, key)
    if is_union(key):
        return as_index(frame, distribute(frame, lambda each: Number(_hash(frame, each)), key))
    if is_sequence(key) and class_of(key) is not list:
        total: Value = const(len(key.items))
        for item in key.items:
            total = b.add(b.mul(total, 1_000_003), _hash(frame, item))
        return total
    if isinstance(key, Number) or issubclass(class_of(key), int | float):
        number = as_number(frame, key).value
        if is_float(number.type):
            return b.coerce(b.mul(b.coerce(number, F64), _FRACTIONS), I64)
        return b.mul(b.coerce(number, I64), _FRACTIONS)
    if isinstance(key, Static) and isinstance(known := key.object, str | Enum | None):
        return const(zlib.crc32((known if isinstance(known, str) else repr(known)).encode()))
    raise frame.refusal(f"{what(key)} cannot be a key", "use numbers, strings and tuples of them")
