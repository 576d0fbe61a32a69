"""Inlines callees, except recursive ones and those that are both large and often repeated."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from retrograd.analysis.flow import reachable_functions
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.language.position import Position

ALWAYS_INLINED = 40  # ops
GROWTH_PER_CALLEE = 1500  # ops that the extra copies of one function may add
GROWTH_FOR_KERNELS = 50_000


def inline_calls(program: Program, growth: int = GROWTH_PER_CALLEE) -> Program:
    order = reachable_functions(program, program.entry)
    calls = Counter(
        name
        for caller in order
        for op in program.functions[caller].walk()
        for name in ops.callees(op)
    )
    cooperative = _in_kernels(program)
    inlined: dict[str, Region] = {}
    functions: dict[str, Region] = {}
    for name in order:
        body = program.functions[name]
        if any(op.code is ops.CALL and op.attr.name in inlined for op in body.walk()):
            body = _Inliner(inlined).function(body)
        functions[name] = body
        small = is_worth_inlining(name, body, calls[name], growth)
        recursive = any(op.code is ops.CALL and op.attr.name == name for op in body.walk())
        if (small or name in cooperative) and not recursive and name not in program.exports:
            inlined[name] = body
    return drop_unused_functions(replace(program, functions=functions))


def is_worth_inlining(name: str, body: Region, calls: int, growth: int) -> bool:
    return body.size <= ALWAYS_INLINED or body.size * (calls - 1) <= growth


def inline_for_kernels(program: Program) -> Program:
    """A loop that makes a call cannot become a kernel, so far more growth is worth it."""
    return inline_calls(program, GROWTH_FOR_KERNELS)


def _in_kernels(program: Program) -> list[str]:
    """The functions that `blocks` loops call: barriers are placed in a kernel as a whole."""
    loops = (op for op in program.walk() if op.code is ops.FOR and op.attr.role == "blocks")
    called = (name for loop in loops for op in loop.regions[0].walk() for name in ops.callees(op))
    return reachable_functions(program, *called)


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
