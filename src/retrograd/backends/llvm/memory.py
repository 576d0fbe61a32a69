"""Addresses, views, and the loads and stores of elements."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from retrograd.backends.llvm import arithmetic
from retrograd.backends.llvm.layout import (
    Lowered,
    Ref,
    assemble,
    conform,
    contiguous_strides,
    element_name,
    part_types,
    parts,
    record_layout,
    size_of,
)
from retrograd.backends.llvm.text import ONE, ZERO, Code, Reg, i64, listed, vector
from retrograd.ir import ops
from retrograd.ir.nodes import Op, OpCode
from retrograd.ir.types import Array, Record, Scalar, Type
from retrograd.runtime.context import HEADER_BYTES, WORD

_CHOICES = frozenset({ops.SELECT, ops.IF, *ops.EXTREMES})


class Address(NamedTuple):
    """Where one element or field lies."""

    type: Type
    first: Reg  # the address of a scalar, or of a reference's owner
    rest: Reg  # the address of a reference's other parts
    tags: str = ""  # metadata for each access


def place_of(code: Code, memory: Ref, type: Type, indices: Sequence[Reg], tags: str) -> Address:
    if isinstance(type, Record):
        layout, field = record_layout(type), int(indices[0].name)
        first = rest = code.offset(memory.owner, HEADER_BYTES + layout.offsets[field])
        if field in layout.owners:
            first = code.offset(memory.owner, HEADER_BYTES + layout.owners[field])
        return Address(type.fields[field], first, rest, tags)
    assert isinstance(type, Array)
    offset = ZERO
    for index, stride in zip(indices, memory.strides, strict=True):
        offset = code.add(offset, code.mul(index, stride, " nsw"), " nsw")
    return element_at(
        code, _advance(code, memory.data, type, offset, "inbounds "), type.element, tags
    )


def element_at(code: Code, first: Reg, type: Type, tags: str = "") -> Address:
    return Address(
        type, first, first if isinstance(type, Scalar) else code.offset(first, WORD), tags
    )


def _advance(code: Code, data: Reg, type: Array, elements: Reg, flags: str = "") -> Reg:
    element = f"[{size_of(type.element)} x i8]"
    return code.let("ptr", f"getelementptr {flags}{element}, {data}, {elements}")


def saturating_product(code: Code, x: Reg, y: Reg) -> Reg:
    """A size that overflows stays huge, so that allocating it fails."""
    return y if x == ONE else code.intrinsic("umul.fix.sat", x, y, Reg("i32", "0"))


def element_count(code: Code, extents: Sequence[Reg]) -> Reg:
    return reduce(partial(saturating_product, code), extents, ONE)


def exhaustion(type: Type | None, where: str = "") -> ops.Failure:
    """The failure to allocate a buffer of this type. It shows an array's extents."""
    what = "memory"
    if isinstance(type, Array):
        what = f"an array of shape ({listed(['{}'] * type.rank)})"
    return ops.Failure(MemoryError, f"unable to allocate {what}{where}")


def _stored_element(type: Scalar) -> str:
    return "i8" if type.kind == "b" else element_name(type)


def _to_stored(code: Code, value: Reg, type: Scalar) -> Reg:
    return code.cast("zext", value, _stored_element(type))


def _from_stored(code: Code, value: Reg, type: Scalar) -> Reg:
    if type.kind != "b":
        return value
    return code.compare("ne", value, Reg(value.type, "zeroinitializer"))


def load(code: Code, place: Address) -> Lowered:
    type = place.type
    if isinstance(type, Scalar):
        stored = vector(_stored_element(type), type.lanes)
        text = f"load {stored}, {place.first}, align {type.bits // 8}{place.tags}"
        return _from_stored(code, code.let(stored, text), type)
    others = enumerate(part_types(type)[1:])
    loaded = [code.load_word(part, place.rest, k, place.tags) for k, part in others]
    return assemble(code, type, iter([load_owner(code, place), *loaded]))


def load_owner(code: Code, place: Address) -> Reg:
    return code.load_word("ptr", place.first, tags=place.tags)


def store(code: Code, place: Address, value: Lowered) -> None:
    type = place.type
    first, *rest = parts(value, type)
    if isinstance(type, Scalar):
        stored = _to_stored(code, first, type)
        code.do(f"store {stored}, {place.first}, align {type.bits // 8}{place.tags}")
        return
    code.do(f"store {first}, {place.first}{place.tags}")
    for k, part in enumerate(rest):
        code.do(f"store {part}, {code.offset(place.rest, WORD * k)}{place.tags}")


def written(code: Code, value: Reg, opcode: OpCode) -> Reg:
    """A result on its way to memory. If it may be the element's old value, LLVM would mask the
    store instead of choosing, which takes AMD's processors ten times as long."""
    return code.let(value.type, f"freeze {value}") if opcode in _CHOICES else value


def accumulate(code: Code, place: Address, value: Reg, how: ops.Accumulation) -> None:
    type = place.type
    assert isinstance(type, Scalar)
    if not how.atomic:
        before = load(code, place)
        assert isinstance(before, Reg)
        after = _combine(code, how.operator, type, before, value)
        store(code, place, written(code, after, ops.BY_NAME[how.operator]))
        return
    for k, lane in enumerate(code.split(value)):
        address = code.offset(place.first, k * type.bits // 8)
        _accumulate_atomically(code, address, type.with_lanes(1), lane, how.operator)


def _combine(code: Code, operator: str, type: Scalar, before: Reg, value: Reg) -> Reg:
    if type.kind == "b":  # as in NumPy, a sum of truths is `or`
        operator = "or" if operator in ("add", "max", "maximum") else "and"
    return arithmetic.apply(code, ops.BY_NAME[operator], type, before, value)


def _accumulate_atomically(code: Code, at: Reg, type: Scalar, value: Reg, operator: str) -> None:
    if operator == "add" and type.kind != "b":
        code.do(f"atomicrmw {'fadd' if type.kind == 'f' else 'add'} {at}, {value} monotonic")
        return
    bits, retry, done = f"i{type.bits}", code.label("retry"), code.label("swapped")
    first = code.let(bits, f"load atomic {bits}, {at} monotonic, align {type.bits // 8}")
    before = code.block
    code.jump(retry)
    code.begin(retry)
    seen = code.phi(first, before)
    old = _from_stored(code, code.cast("bitcast", seen.reg, _stored_element(type)), type)
    new = _to_stored(code, _combine(code, operator, type, old, value), type)
    swap = f"cmpxchg {at}, {seen.reg}, {code.cast('bitcast', new, bits)} monotonic monotonic"
    outcome = code.let(f"{{{bits}, i1}}", swap)
    code.extend(seen, code.let(bits, f"extractvalue {outcome}, 0"), retry)
    code.branch(code.let("i1", f"extractvalue {outcome}, 1"), done, retry)
    code.begin(done)


def view(code: Code, op: Op, source: Ref, operands: Sequence[Reg]) -> Lowered:
    """Any of `ops.VIEWS`. It only does wrapping arithmetic, so it is harmless out of range."""
    data, extents, strides, axis = source.data, [*source.extents], [*source.strides], op.attr
    if op.code in (ops.PICK, ops.SLICE):
        skipped = code.mul(operands[0], strides[axis])
        data = _advance(code, data, ops.array_type(op.args[0]), skipped)
    match op.code:
        case ops.PICK:
            del extents[axis], strides[axis]
        case ops.SLICE:
            extents[axis], strides[axis] = operands[1], code.mul(strides[axis], operands[2])
        case ops.TRANSPOSE:
            extents, strides = [extents[k] for k in op.attr], [strides[k] for k in op.attr]
        case ops.EXPAND:
            extents.insert(axis, operands[0])
            strides.insert(axis, ZERO)
        case ops.LANE:
            whole, lane = ops.array_type(op.args[0]), ops.array_type(op.result)
            lanes = i64(size_of(whole.element) // size_of(lane.element))
            data = _advance(code, data, lane, operands[0])
            strides = [code.mul(stride, lanes) for stride in strides]
        case ops.WINDOW:
            data = place_of(code, source, op.args[0].type, operands, "").first
            extents, strides = [], []
        case ops.RESHAPE:
            extents, strides = [*operands], [*contiguous_strides(code, operands)]
    return conform(code, Ref(source.owner, data, (*extents,), (*strides,)), op.result.type)


def overlaps(code: Code, op: Op, first: Ref, second: Ref) -> Reg:
    low, high = address_range(code, first, ops.array_type(op.args[0]))
    other_low, other_high = address_range(code, second, ops.array_type(op.args[1]))
    start, end = code.intrinsic("umax", low, other_low), code.intrinsic("umin", high, other_high)
    return code.compare("ult", start, end)


def address_range(code: Code, array: Ref, type: Array) -> tuple[Reg, Reg]:
    """The first byte and the one past the last. The end is zero if the array is empty."""
    size = i64(size_of(type.element))
    low = code.cast("ptrtoint", array.data, "i64")
    high, smallest = code.add(low, size), ONE
    for extent, stride in zip(array.extents, array.strides, strict=True):
        reach = code.mul(code.binary("sub", extent, ONE), code.mul(stride, size))
        low = code.add(low, code.intrinsic("smin", reach, ZERO))
        high = code.add(high, code.intrinsic("smax", reach, ZERO))
        smallest = code.intrinsic("smin", smallest, extent)
    return low, code.select(code.compare("sgt", smallest, ZERO), high, ZERO)
