"""Keeps the shadows of a state that each trip makes anew off the tape.

    for t in range(n):            for t in reversed(range(n)):
        u = step(u)        ->         before = zeros_like(u) if t else shadow of the first u
                                      reverse step, from `after` into `before`
                                      after = before

The forward sweep never touches a shadow, so it makes only the last. The reverse sweep makes each of
the others as it comes to it, and has only two at a time, which stay in the cache.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from retrograd.analysis.aliases import base
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import FALSE, Op, Program, Value
from retrograd.ir.types import is_reference


@dataclass(frozen=True, slots=True, eq=False)
class Renewal:
    loop: Op
    carried: ops.Carried  # the shadow
    made: Value  # by the `alloc` that gives its next value
    shape: Sequence[Value]  # of the state that a trip starts from

    def before(self, b: Builder, trip: Value, first: Value, shape: Sequence[Value]) -> Value:
        """Emit the shadow of the state that this trip starts from."""

        def fresh() -> list[Value]:
            type = ops.array_type(self.carried.param)
            return [b.coerce(b.alloc(type.element, shape, zeroed=True), type)]

        return b.if_else(b.emit(ops.EQ, trip, 0), lambda: [first], fresh)[0]


def find_renewals(program: Program, shapes: Mapping[Value, Sequence[Value]]) -> Iterator[Renewal]:
    """`shapes` has the shadows that loops carry. A checkpoint needs the state's shadow in hand."""
    if not shapes or any(map(ops.is_segmented, program.walk())):
        return
    handed_on = Counter(map(base, handed_on_in(program)))
    for loop in (op for op in program.walk() if op.code is ops.FOR and op.args[1] is FALSE):
        for each in (each for each in ops.carried(loop) if each.param in shapes):
            made = each.next
            if made.op is not None and made.op.code is ops.CAST:
                made = made.op.args[0]
            if made.op not in loop.regions[0].ops or made.op.code is not ops.ALLOC:
                continue
            is_plain = not is_reference(ops.array_type(made).element)
            if is_plain and handed_on[made] == 1 and not handed_on[each.param]:
                yield Renewal(loop, each, made, shapes[each.param])


def handed_on_in(program: Program) -> Iterator[Value]:
    """Each use of a value, other than to take a view of it."""
    for body in program.functions.values():
        yield from body.yields
    for op in program.walk():
        yield from (value for region in op.regions for value in region.yields)
        yield from () if op.code in ops.VIEWS else op.args
