"""Values in the form in which Python can take them: of fixed structure, with no columns."""

from collections.abc import Sequence
from functools import partial

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Instance,
    Maybe,
    NdArray,
    Number,
    Object,
    assemble,
    has_sort,
    ir_values,
    kind_of,
    what,
)
from retrograd.frontend.objects.columns import item_at, item_kind, size_of
from retrograd.frontend.objects.instances import (
    NOT_AN_ARGUMENT,
    current,
    identity_of,
    load_field,
)
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Value, const
from retrograd.ir.types import F64, I64, Array, element_of, is_float
from retrograd.library.python.containers import Container, Entries, List
from retrograd.trees.kinds import NOTHING, InstanceKind, Listed, NumberKind, record_type
from retrograd.trees.packing import PackedSort, content_columns, has_columns
from retrograd.trees.sorts import LIST, SITE, DictSort, UnionSort
from retrograd.trees.walk import nodes

LONGEST_HELD = 32  # items of a list of known length, for it to be handled one by one


def for_python(frame: Frame, value: Object, copying: bool = False) -> Object:
    """With `copying`, nothing that happens later can change it."""
    convert, b = partial(for_python, frame, copying=copying), frame.b
    if isinstance(value, NdArray) and copying:
        return NdArray(b.copy(value.value), value.listed)
    if isinstance(value, Instance):
        return _instance(frame, current(frame, value), copying)
    if isinstance(value, Maybe):
        return Maybe(value.assigned, _where(frame, value.assigned, value.content, copying))
    if has_sort(value, UnionSort):
        taken = (b.emit(ops.EQ, ir_values(value)[0], k) for k in range(len(value.items) - 1))
        options = map(partial(_where, frame, copying=copying), taken, value.items[1:])
        return value.rebuild([value.items[0], *(_of_any_extent(frame, each) for each in options)])
    if isinstance(value, Compound) and not isinstance(value.sort, Closure):
        return value.rebuild([convert(item) for item in value.items])
    return value


snapshot = partial(for_python, copying=True)


def _holds_containers(value: Object) -> bool:
    classes = (kind.cls for kind in nodes(kind_of(value)) if isinstance(kind, InstanceKind))
    return any(isinstance(cls, type) and issubclass(cls, Container) for cls in classes)


def _where(frame: Frame, holds: Value, value: Object, copying: bool) -> Object:
    """The conversion of a value that means something only where a condition `holds`."""
    if not (copying or _holds_containers(value)):
        return value
    b, made = frame.b, list[Object]()

    def present() -> list[Value]:
        made.append(for_python(frame, value, copying))
        return ir_values(made[0])

    then = b.region((), present, arm=True)
    absent = b.block(conditional=True).close(const(0, each.type) for each in then.yields)
    return assemble(kind_of(made[0]), iter(b.branch(holds, then, absent)))


def _of_any_extent(frame: Frame, option: Object) -> Object:
    """So that the blank of an alternative which was not taken can be empty."""
    if not isinstance(option, NdArray):
        return option
    loose = Array(option.element, (None,) * option.type.rank, option.type.layout)
    return NdArray(frame.b.coerce(option.value, loose), option.listed)


def _instance(frame: Frame, instance: Instance, copying: bool) -> Object:
    kind = instance.kind
    if has_columns(kind):
        return _container(frame, instance, copying)
    if not (copying or _holds_containers(instance)):
        return instance
    names = tuple(name for name in kind.names if name != SITE)
    fields = [for_python(frame, load_field(frame, instance, name), copying) for name in names]
    if kind.cls is Entries:
        return Compound(DictSort(names), tuple(fields))
    kind = InstanceKind(kind.cls, names, tuple(map(kind_of, fields)))
    identity = const(NOT_AN_ARGUMENT) if copying else identity_of(frame, instance)
    values = [identity, *(each for field in fields for each in ir_values(field))]
    return Instance(frame.b.record(record_type(kind), values), kind)


def _container(frame: Frame, container: Instance, copying: bool) -> Object:
    b, size = frame.b, size_of(frame, container)
    if container.kind.cls is List:
        item, read = (
            item_kind(frame, container, "_items"),
            partial(item_at, frame, container, "_items"),
        )
        if isinstance(size, Const) and size.value <= LONGEST_HELD:
            items = (for_python(frame, read(const(k)), copying) for k in range(size.value))
            return Compound(LIST, tuple(items))
        if isinstance(item, NumberKind):
            array = b.alloc(item.type, [size])
            b.for_loop(size, (), lambda k: b.store(array, ir_values(read(k))[0], [k]))
            return NdArray(array, Listed.PYTHON_NUMBERS if item.weak else Listed.NUMPY_SCALARS)
    start = const(0), const(0)
    counts = _Packer(frame, ()).pack(container, start)
    streams = b.alloc(I64, [counts[0]]), b.alloc(F64, [counts[1]])
    _Packer(frame, streams).pack(container, start)
    return Compound(PackedSort(container.kind), tuple(map(NdArray, streams)))


class _Packer:
    """Writes values as `trees/packing.py` reads them or, with no streams, only counts.

    Each method takes and gives how far each stream has been filled.
    """

    def __init__(self, frame: Frame, streams: Sequence[Value]) -> None:
        self.frame, self.b, self.streams = frame, frame.b, streams

    def pack(self, value: Object, at: Sequence[Value]) -> Sequence[Value]:
        b, frame = self.b, self.frame
        if isinstance(value, Number):
            return self._number(value.value, at)
        if isinstance(value, NdArray):
            for extent in b.shape(value.value):
                at = self._number(extent, at)
            return self._elements(value.value, (), at)
        if isinstance(value, Maybe):
            return self._where(value.assigned, value.content, self._number(value.assigned, at))
        if has_sort(value, UnionSort):
            at = self._number(tag := ir_values(value)[0], at)
            for k, option in enumerate(value.items[1:]):
                at = self._where(b.emit(ops.EQ, tag, k), option, at)
            return at
        if isinstance(value, Instance) and has_columns(value.kind):
            return self._container(value, at)
        if isinstance(value, Compound) and not value.sort.is_data:
            message = f"{what(value)} cannot be handed back to Python"
            raise frame.refusal(message, "use numbers, arrays, and containers or objects of them")
        parts = value.children or ()
        if isinstance(value, Instance):
            at = self._number(identity_of(frame, value), at)
            parts = tuple(load_field(frame, value, name) for name in value.kind.names)
        for part in parts:
            at = self.pack(part, at)
        return at

    def _number(self, number: Value, at: Sequence[Value]) -> Sequence[Value]:
        which = int(is_float(number.type))
        for stream in self.streams[which : which + 1]:
            self.b.store(stream, self.b.coerce(number, element_of(stream.type)), [at[which]])
        return [self.b.add(position, int(k == which)) for k, position in enumerate(at)]

    def _elements(
        self, array: Value, index: tuple[Value, ...], at: Sequence[Value]
    ) -> Sequence[Value]:
        shape = self.b.shape(array)
        if len(index) == len(shape):
            return self._number(self.b.load(array, index), at)
        return self.b.for_loop(
            shape[len(index)], at, lambda k, *now: self._elements(array, (*index, k), now)
        )

    def _where(self, holds: Value, value: Object, at: Sequence[Value]) -> Sequence[Value]:
        return self.b.if_else(holds, lambda: self.pack(value, at), lambda: at)

    def _container(self, container: Instance, at: Sequence[Value]) -> Sequence[Value]:
        frame, columns = self.frame, content_columns(container.kind)
        if "maxlen" in container.kind.names:
            at = self.pack(load_field(frame, container, "maxlen"), at)
        at = self._number(size := size_of(frame, container), at)
        if item_kind(frame, container, columns[0]) == NOTHING:
            return at

        def row(position: Value, *now: Value) -> Sequence[Value]:
            filled: Sequence[Value] = now
            for column in columns:
                filled = self.pack(item_at(frame, container, column, position), filled)
            return filled

        return self.b.for_loop(size, at, row)
