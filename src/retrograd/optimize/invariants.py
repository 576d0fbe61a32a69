"""Moves memory accesses whose element does not change out of their loop.

for j in range(n):                  w = x[i] if 0 < n and 0 <= i < len(x) else 0
    y[i] += x[i] * a[j]      ->     for j in range(n): total += w * a[j]
                                    if 0 < n: y[i] += total
"""

from collections import defaultdict
from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Effect, Op, Program, Value, const, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, Record, is_float, is_reference


def hoist_field_loads(program: Program) -> Program:
    """Hoist the loads of fields, so that `state.grid` is one array throughout a loop that does not
    repoint it.
    """
    if not any(op.code is ops.LOAD and type(op.args[0].type) is Record for op in program.walk()):
        return program
    aliases = Aliases(program)
    return program.map(lambda body: _FieldHoister(aliases).function(body))


def hoist_element_loads(program: Program) -> Program:
    """Hoist the loads of elements, so that `x[i]` in a loop over `j` is taped once, and its adjoint
    sums in a register.
    """
    aliases = Aliases(program)
    return program.map(lambda body: _ElementHoister(aliases).function(body))


def sink_accumulations(program: Program) -> Program:
    """Sink accumulations out of loops, so that `y[i] += ...` in a loop over `j` is a reduction,
    which vectorises.
    """
    aliases = Aliases(program)
    return program.map(lambda body: _Sinker(aliases).function(body))


class _Mover(Rewriter):
    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self.aliases = aliases
        self.moved: set[Op] = set()


class _FieldHoister(_Mover):
    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.code in ops.LOOPS:
            for load in filter(self.is_safe_field_load, op.regions[0].ops):
                record = load.args[0]
                ready = is_outside(record, op) or record.op in self.moved
                if load not in self.moved and ready and not self.aliases.changes(op, record):
                    self.visit(load)
                    self.moved.add(load)
            self.b.at = op.at
        return None if op in self.moved else self.copy(op)

    def is_safe_field_load(self, op: Op) -> bool:
        is_field_load = op.code is ops.LOAD and isinstance(op.args[0].type, Record)
        return is_field_load and not self.aliases.may_be_missing(op.args[0])


class _ElementHoister(_Mover):
    def rewrite(self, op: Op) -> Sequence[Value] | None:
        # A load that left a loop over threads would be made by all of them, and need barriers.
        if op.code is ops.FOR and not op.attr.role:
            loads = [
                load
                for load in op.regions[0].ops
                if load.code is ops.LOAD
                and isinstance(array := load.args[0].type, Array)
                and array.rank > 0
                and not is_reference(load.result.type)
                and all(is_outside(arg, op) for arg in load.args)
                and not self.aliases.may_be_missing(load.args[0])
                and not self.aliases.changes(op, load.args[0])
            ]
            if loads:
                self.hoist(op, loads)
        return None if op in self.moved else self.copy(op)

    def hoist(self, loop: Op, loads: list[Op]) -> None:
        """The checks stay in the loop, so each load waits for its own test of being in range."""
        b, by_test = self.b, defaultdict(list)
        for load in loads:
            by_test[b.in_range(self[load.args[0]], self.each(load.args[1:]))].append(load)
        runs = b.emit(ops.LT, 0, self[loop.args[0]])
        for test, alike in by_test.items():
            self.load_if(b.emit(ops.AND, runs, test), alike)
        self.moved.update(loads)

    def load_if(self, test: Value, loads: list[Op]) -> None:
        values = self.b.if_else(
            test,
            lambda: [self.copy(load)[0] for load in loads],
            lambda: [zero(load.result.type) for load in loads],
        )
        self.bind([load.result for load in loads], values)


class _Sinker(_Mover):
    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.code is not ops.FOR or op.args[1] is not FALSE or not (sunk := self.sinkable(op)):
            return None if op in self.moved else self.copy(op)
        self.moved.update(sunk)

        def trip(sums: Sequence[Value]) -> list[Value]:
            self.visit_all(op.regions[0])
            terms = self.each(each.args[1] for each in sunk)
            return [
                self.b.emit(ops.ADD, total, term, attr=ops.Rounding.REORDER)
                for total, term in zip(sums, terms, strict=True)
            ]

        def flush() -> None:
            for each, total in zip(sunk, totals, strict=True):
                memory, _, *indices = each.args
                self.b.emit_all(each.code, self[memory], total, *self.each(indices), attr=each.attr)

        nothing = [const(-0.0, each.args[1].type) for each in sunk]
        totals = self.copy_loop(op, ops.carried(op), nothing, trip)
        self.b.if_else(self.b.emit(ops.LT, 0, self[op.args[0]]), flush)
        return None

    def sinkable(self, loop: Op) -> list[Op]:
        candidates = [
            op
            for op in loop.regions[0].ops
            if op.code is ops.ACCUMULATE
            and op.attr.operator == "add"
            and op.attr.rounding is not None
            and is_float(op.args[1].type)
            and all(is_outside(arg, loop) for arg in (op.args[0], *op.args[2:]))
        ]
        if not candidates or any(map(_may_observe, loop.regions[0].walk())):
            return []
        plain = {op.args[0] for op in loop.regions[0].walk() if op.code in (ops.LOAD, ops.STORE)}
        return [
            op
            for op in candidates
            if not any(self.aliases.may_alias(op.args[0], memory) for memory in plain)
        ]


def _may_observe(op: Op) -> bool:
    """Whether the op could expose, or depend on, a sum that has not yet reached memory."""
    other_operator = op.code is ops.ACCUMULATE and op.attr.operator != "add"
    return other_operator or op.code.effect is Effect.REPORT or op.code.is_call
