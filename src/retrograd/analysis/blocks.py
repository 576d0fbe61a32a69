"""The parts of a `blocks` loop: its loops over threads, and the uniform code around them."""

import math
from collections.abc import Callable, Iterator

from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.analysis.integers.symbols import Symbol
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import TRUE, Const, Op, Region, Value
from retrograd.ir.types import Array, Scalar


def is_blocks(op: Op) -> bool:
    return op.code is ops.FOR and op.attr.role == "blocks"


def is_threads(op: Op) -> bool:
    return op.code is ops.FOR and op.attr.role == "threads"


def apart(b: Builder, emit: Callable[[], object]) -> None:
    """Emit what threads do separately, and so can fail in. See Note [Failed threads]."""

    def arm() -> None:
        emit()

    b.if_else(b.emit(ops.HEALTHY), arm)


def constant(value: Value) -> int:
    assert isinstance(value, Const)
    return int(value.value)


def thread_range(loop: Op) -> range:
    return range(loop.attr.first_thread, loop.attr.first_thread + constant(loop.args[0]))


def width(blocks: Op) -> int:
    """The threads in each block."""
    loops = filter(is_threads, blocks.regions[0].walk())
    return max((thread_range(loop).stop for loop in loops), default=1)


def uniform_ops(region: Region) -> Iterator[Op]:
    """The ops that no loop over threads holds, those loops among them."""
    for op in region.ops:
        yield op
        for inner in () if is_threads(op) else op.regions:
            yield from uniform_ops(inner)


def surely_runs(op: Op) -> bool:
    """Whether it is a loop with at least one trip."""
    first = op.args[0] if op.code in ops.LOOPS else None
    return first is TRUE or (isinstance(first, Const) and first.value > 0)


def thread_number(facts: FunctionFacts, loop: Op) -> Symbol:
    trip = facts.symbol(loop.regions[0].params[0])
    return facts.symbols.linear([(trip, 1)], loop.attr.first_thread)


def constant_bytes(alloc: Op) -> int | None:
    """The size of a new array of numbers, if it is a constant."""
    type = alloc.result.type
    if not (isinstance(type, Array) and isinstance(type.element, Scalar)):
        return None
    if not all(isinstance(extent, Const) for extent in alloc.args):
        return None
    elements = math.prod(max(constant(extent), 0) for extent in alloc.args)
    return elements * type.element.bits // 8 * type.element.lanes


def foreign_use(facts: FunctionFacts, array: Value, region: Region) -> Op | None:
    """An op that uses the array other than at the number of the thread that runs it."""

    def is_own(op: Op, loop: Op | None) -> bool:
        picks = op.code in ops.ACCESSES or (op.code is ops.PICK and op.attr == 0)
        if loop is None or not picks or array in op.args[1:]:
            return False
        index = op.args[1] if op.code is ops.PICK else ops.indices(op)[0]
        gap = facts.symbols.linear([(facts.symbol(index), 1), (thread_number(facts, loop), -1)])
        return gap.bounds == (0, 0)

    def search(region: Region, loop: Op | None) -> Iterator[Op]:
        for op in region.ops:
            if array in op.args and not is_own(op, loop):
                yield op
            for inner in op.regions:
                yield from search(inner, op if is_threads(op) else loop)
                if array in inner.yields:
                    yield op

    return next(search(region, None), None)
