"""Inlines the callees for which that pays.

    y = call(square, x)   ->   y = x * x

A call costs little beside a loop of unknown length. So such a function stays one where copies of it
would be slow to compile, and in a large program, whose edits then recompile only what they touch.
One that returns arrays stays later than one that works in place, as its loops may fuse with its
caller's.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from retrograd.analysis.blocks import is_blocks
from retrograd.analysis.flow import (
    called_by_threads,
    called_within,
    named_functions,
    reachable_functions,
)
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, Scalar, is_reference
from retrograd.language.position import Position

ALWAYS_INLINED = 40  # ops
GROWTH_PER_CALLEE = 1500  # ops that the extra copies of one function may add
GROWTH_WITH_LOOPS = 700  # the same, where a call costs next to nothing
OPS_PER_LOOP = 10  # what its threads and vectors will add
GROWTH_FOR_KERNELS = 50_000
LARGE_PROGRAM = 1200  # ops; five times as many, for a callee that returns arrays


def inline_calls(program: Program, growth: int | None = None) -> Program:
    """Inline the calls for which that pays. A `growth`, if given, alone decides."""
    if not any(ops.CALL in body.codes for body in program.functions.values()):
        return drop_unused_functions(program)
    order = reachable_functions(program, program.entry)
    bodies = [program.functions[name] for name in order]
    calls = Counter(name for body in bodies for name in named_functions(body))
    threaded = called_by_threads(program)
    cooperative = called_within(program, is_blocks)  # barriers are placed in a kernel as a whole
    whole = sum(body.size for body in bodies)
    outermost = named_functions(program.main)
    inlined: dict[str, Region] = {}
    functions: dict[str, Region] = {}
    for name, body in zip(order, bodies, strict=True):
        if any(op.code is ops.CALL and op.attr.name in inlined for op in body.walk()):
            body = _Inliner(inlined).function(body)
        functions[name] = body
        limit = growth or (GROWTH_PER_CALLEE if name in threaded or [name] == outermost else None)
        pays = is_worth_inlining(name, body, calls[name], limit, whole) or name in cooperative
        recursive = any(op.code is ops.CALL and op.attr.name == name for op in body.walk())
        if pays and not recursive and name not in program.exports:
            inlined[name] = body
    return drop_unused_functions(replace(program, functions=functions))


def is_worth_inlining(name: str, body: Region, calls: int, growth: int | None, whole: int) -> bool:
    if growth is None and _outweighs_its_call(body):
        gives_arrays = any(is_reference(each.type) for each in body.yields)
        is_alone = body.size * (calls + 1) > whole  # then nothing would be spared
        if not is_alone and whole > LARGE_PROGRAM * (5 if gives_arrays else 1):
            return body.size <= ALWAYS_INLINED * (5 if gives_arrays else 1)
        cost = body.size + OPS_PER_LOOP * sum(op.code is ops.FOR for op in body.walk())
        return body.size <= ALWAYS_INLINED or cost * (calls - 1) <= GROWTH_WITH_LOOPS
    return body.size <= ALWAYS_INLINED or body.size * (calls - 1) <= (growth or GROWTH_PER_CALLEE)


def _outweighs_its_call(body: Region) -> bool:
    """Records are left out, since inlining lets their fields go to registers."""
    types = (each.type for each in (*body.params, *body.yields))
    loops = (op for op in body.walk() if op.code is ops.FOR)
    is_plain = all(isinstance(type, Scalar | Array) for type in types)
    return is_plain and any(not isinstance(loop.args[0], Const) for loop in loops)


def inline_eagerly(program: Program) -> Program:
    """Inline by size alone, where no call needs to stay for the sake of a part."""
    return inline_calls(program, GROWTH_PER_CALLEE)


def inline_for_kernels(program: Program) -> Program:
    """A loop that makes a call cannot become a kernel, so far more growth is worth it."""
    return inline_calls(program, GROWTH_FOR_KERNELS)


def drop_unused_functions(program: Program) -> Program:
    used = reachable_functions(program, program.entry)
    return replace(program, functions={name: program.functions[name] for name in used})


class _Inliner(Rewriter):
    def __init__(self, bodies: dict[str, Region]) -> None:
        super().__init__()
        self.bodies = bodies

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is ops.CALL and op.attr.name in self.bodies:
            return _Callee(self.b).inline(self.bodies[op.attr.name], self.each(op.args))
        return self.copy(op)


class _Callee(Rewriter):
    """Copies a function's ops, whose positions gain that of the call."""

    def __init__(self, b: Builder) -> None:
        super().__init__(b)
        self.call = b.at
        self.positions: dict[int, Position] = {}  # by identity, since equality ignores callers

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (at := self.positions.get(id(op.at))) is None:
            at = self.positions[id(op.at)] = op.at.called_from(self.call)
        self.b.at = at
        return self.copy(op)
