"""Lets each lane of a group run an inner loop by itself, where that loop walks along a row.

    for i in prange(n):                      for first in range(0, n, 8):
        z = 0                                    for k in range(8):
        for j in range(m):           ->              z[k] = sum(x[first + k, j] * w[j] for j in ...)
            z += x[i, j] * w[j]                  totals += exp(z)
        total += exp(z)

In lockstep, every element of the rows would be gathered. This way LLVM vectorises along each row,
and the rest of the trip is still vectorised across them.
"""

from collections.abc import Sequence

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import element_of, is_reference
from retrograd.schedule.simd.lanes import is_vector
from retrograd.schedule.simd.variation import Variation

FEW_TRIPS = 12  # of a row that is gathered all the same, since its loop is mostly overhead


def may_run_by_lane(loop: Op, variation: Variation) -> bool:
    """Whether all lanes run it, and it touches no memory that is interleaved."""
    if loop in variation.masked or variation.diverges(loop):
        return False
    references = filter(lambda value: is_reference(value.type), _inputs(loop))
    return (
        not any(map(variation.is_own, references))
        and not any(op.code is ops.ALLOC for op in loop.regions[0].walk())
        and all(map(variation.varies, loop.results))
    )


def run_by_lane(widener: Rewriter, loop: Op, size: Value, lanes: int) -> Sequence[Value]:
    """Emit the loop for the first `size` lanes. The spare ones get the results of the last."""
    b, inputs = widener.b, _inputs(loop)
    spilled = {old: _spill(widener, widener[old]) for old in inputs if is_vector(widener[old])}
    results = [b.alloc(each.type, [lanes]) for each in loop.results]

    def one_lane(lane: Value) -> None:
        plain = Rewriter(b)
        for old in inputs:
            plain.values[old] = b.load(spilled[old], [lane]) if old in spilled else widener[old]
        for buffer, result in zip(results, plain.copy(loop), strict=True):
            b.store(buffer, result, [lane])

    b.for_loop(size, (), one_lane)
    sources = [b.emit(ops.MIN, b.add(size, -1), k) for k in range(lanes)]
    return [b.emit(ops.PACK, *(b.load(buffer, [k]) for k in sources)) for buffer in results]


def _inputs(loop: Op) -> Sequence[Value]:
    return Region((), (loop,), ()).free_values()


def _spill(widener: Rewriter, vector: Value) -> Value:
    b, type = widener.b, element_of(vector.type)
    buffer = b.alloc(type.with_lanes(1), [type.lanes])
    b.store(b.emit(ops.WINDOW, buffer, 0, attr=type.lanes), vector, ())
    return buffer
