"""Gathers and scatters: the offsets are worked out as vectors, and each lane then has one access.

The processor's own gathers are no faster on most machines. An idle lane needs no branch either: it
reads any element that exists, so that no load waits for a mask, and writes to a spare place.
"""

from collections.abc import Sequence
from functools import partial, reduce

from retrograd.backends.llvm import memory
from retrograd.backends.llvm.layout import Ref, number, size_of
from retrograd.backends.llvm.text import ZERO, Code, Reg, i64, listed, vector
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.ir.types import BOOL, LARGEST_STATIC_EXTENT, MOST_LANES, element_of
from retrograd.runtime.context import WORD

_SPARE = Reg("ptr", "%spare")
_ROOM = WORD * LARGEST_STATIC_EXTENT  # for each lane there


def gather(code: Code, op: Op, array: Ref, operands: Sequence[Reg], tags: str) -> Reg:
    indices = map(partial(_confined, code), operands, array.extents) if op.attr else operands
    start, offsets, beyond = _locate(code, op, array, list(indices))
    places = (_moved(code, start, offset) for offset in code.split(offsets))
    loaded = (memory.load(code, _element(code, op, place, beyond, tags)) for place in places)
    return code.join([each for each in loaded if isinstance(each, Reg)])


def scatter(code: Code, op: Op, array: Ref, operands: Sequence[Reg], tags: str) -> None:
    values, mask, *indices = operands
    start, offsets, beyond = _locate(code, op, array, indices)
    if mask == number(True, BOOL.with_lanes(mask.lanes)):
        places = [_moved(code, start, offset) for offset in code.split(offsets)]
    else:
        spare = _moved(code, _spare(code), _steps(mask.lanes, _ROOM))
        places = code.split(code.select(mask, _moved(code, start, offsets), spare))
    for place, value in zip(places, code.split(values), strict=True):
        element = _element(code, op, place, beyond, tags)
        if op.attr is None:
            memory.store(code, element, value)
        else:
            memory.accumulate(code, element, value, op.attr)


def _confined(code: Code, index: Reg, extent: Reg) -> Reg:
    if index.lanes == 1:
        return index
    inside = code.compare("ult", index, code.splat(extent, index.lanes))
    return code.select(inside, index, code.splat(ZERO, index.lanes))


def _locate(code: Code, op: Op, array: Ref, indices: Sequence[Reg]) -> tuple[Reg, Reg, int]:
    """A pointer, the bytes from it to each lane's element, and a few more that all lanes share.

    Those few are kept apart, so that `x[j, 0]` and `x[j, 1]` have their lanes' pointers in common.
    """
    element, lanes = element_of(op.args[0].type), max(index.lanes for index in indices)
    size, beyond = size_of(element), 0
    terms = list(zip(indices, array.strides, strict=True))
    last, step = terms[-1]
    is_constant = last.lanes == 1 and last.is_literal and step.is_literal
    if is_constant and 0 <= (skipped := int(last.name) * int(step.name) * size) <= _ROOM - size:
        terms, beyond = terms[:-1], skipped
    start, offsets = array.data, [_steps(lanes, size // lanes)] if element.lanes > 1 else []
    for index, stride in terms:
        offset = code.binary("mul", index, code.splat(code.mul(stride, i64(size)), index.lanes))
        if index.lanes > 1:
            offsets.append(offset)
        else:
            start = _moved(code, start, offset)
    return start, reduce(code.add, offsets), beyond


def _steps(lanes: int, step: int) -> Reg:
    return Reg(vector("i64", lanes), f"<{listed(i64(k * step) for k in range(lanes))}>")


def _moved(code: Code, start: Reg, offsets: Reg) -> Reg:
    return code.let(vector("ptr", offsets.lanes), f"getelementptr i8, {start}, {offsets}")


def _element(code: Code, op: Op, place: Reg, beyond: int, tags: str) -> memory.Address:
    type = element_of(ops.array_type(op.args[0])).with_lanes(1)
    return memory.element_at(code, code.offset(place, beyond), type, tags)


def _spare(code: Code) -> Reg:
    """The spare place, one for the function.

    It starts as zeros, since sums of stray bits can be slow.
    """
    size = MOST_LANES * _ROOM
    if (line := f"{_SPARE.name} = alloca [{size} x i8], align {WORD}") not in code.prologue:
        code.prologue += [line, f"store [{size} x i8] zeroinitializer, {_SPARE}"]
    return _SPARE
