"""Shares out the loops that only copy to new memory, such as a derivative's snapshots.

    for i in range(n): copy[i] = u[i]   ->   for i in prange(n): copy[i] = u[i]

Each thread then copies much the same part that it goes on to use, from and to its own cache.
"""

from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Const, Effect, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_reference


def thread_copies(program: Program) -> Program:
    """Thread the copies that are next to a threaded loop, which shows that there is enough to
    share.
    """
    if not any(map(ops.is_threaded, program.walk())):
        return program
    copies, aliases = set[Op](), Aliases(program)
    for body in program.functions.values():
        _search(body, aliases, copies)
    return program.map(_Threader(copies).function) if copies else program


def _search(region: Region, aliases: Aliases, copies: set[Op]) -> None:
    waiting = []
    for op in region.ops:
        if _is_copy(op, aliases):
            waiting.append(op)
        elif ops.is_threaded(op):
            copies.update(waiting)
        elif op.regions:
            waiting.clear()
            for inner in op.regions:
                _search(inner, aliases, copies)


def _is_copy(loop: Op, aliases: Aliases) -> bool:
    if loop.code is not ops.FOR or loop.args[1] is not FALSE or loop.results:
        return False
    if isinstance(loop.args[0], Const) or loop.attr.fallback or loop.attr.reason:
        return False
    inside = loop.regions[0].walk()
    working = [op for op in inside if op.code is not ops.FOR and op.code.effect is not Effect.NONE]
    if [op.code for op in working] != [ops.LOAD, ops.STORE]:
        return False
    load, store = working
    target, source = store.args[0], load.args[0]
    if target.op is None or target.op.code is not ops.ALLOC or is_reference(load.result.type):
        return False
    apart = is_outside(target, loop) and not aliases.may_alias(source, target)
    return apart and store.args[2:3] == loop.regions[0].params[:1]


class _Threader(Rewriter):
    def __init__(self, copies: set[Op]) -> None:
        super().__init__()
        self.copies = copies

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self.restate(op, TRUE) if op in self.copies else self.copy(op)
