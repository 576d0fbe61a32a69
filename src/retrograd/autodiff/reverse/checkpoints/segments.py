"""Restates a loop so that any run of its trips can be emitted on its own.

    for t in range(n): step(t)   ->   start, count = 0, n; for k in range(count): step(start + k)

Note [Segments]. The loop becomes the body of a `for` of one trip that carries (start, count,
*state), and runs `count` trips from trip `start`. Planning and the sweep treat that wrapper as any
replayed loop; only the emitters know to run it many times. A `while` is "open": it carries its
condition first in the state, and is stepped one trip at a time until that is false.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Op, Program, Region, Value, const
from retrograd.ir.rewriter import Rewriter


def loops_of(body: Region) -> list[Op]:
    """A loop's place in this list is the same with and without shadows."""
    return [op for op in body.walk() if op.code in ops.LOOPS and not ops.is_segmented(op)]


def wrap_loops(program: Program, numbers: Collection[int]) -> Program:
    loops = loops_of(program.main)
    main = _Wrapper({loops[number] for number in numbers}).function(program.main)
    return replace(program, functions={**program.functions, program.entry: main})


class _Wrapper(Rewriter):
    def __init__(self, loops: set[Op]) -> None:
        super().__init__()
        self.loops = loops

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.loops:
            return self.copy(op)
        b, body, is_open = self.b, op.regions[0], op.code is ops.WHILE

        def segment(_: Value, start: Value, count: Value, *state: Value) -> list[Value]:
            def trip(counter: Value, *state: Value) -> list[Value]:
                return self.inline(body, (b.add(start, counter), *state[is_open:]))

            final = b.for_loop(count, state, trip, FALSE, op.attr or ops.LoopInfo())
            return [b.add(start, count), count, *final]

        count, *state = (
            (const(0), *self.each(op.args)) if is_open else self.each(op.args[:1] + op.args[2:])
        )
        info = ops.LoopInfo(segments="open" if is_open else "counted")
        trips, _, *final = b.for_loop(1, [const(0), count, *state], segment, FALSE, info)
        return [trips, *final[1:]] if is_open else final
