"""Estimates the work of a loop at run time, in units of about one arithmetic operation."""

from retrograd.analysis.dependence.loops import follows_from
from retrograd.analysis.op_costs import GUESSED_TRIPS, cost_of
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F64
from retrograd.races.guards import replay

RECURSION_COST = 5000.0


class FunctionCosts:
    """The guessed work of calling each function."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._costs: dict[str, float] = {}

    def __getitem__(self, name: str) -> float:
        if name not in self._costs:
            self._costs[name] = RECURSION_COST
            self._costs[name] = self._guess(self.program.functions[name])
        return self._costs[name]

    def _guess(self, region: Region) -> float:
        total = 0.0
        for op in region.ops:
            repeats = GUESSED_TRIPS if op.code in ops.LOOPS else 0.5
            total += cost_of(op) + repeats * sum(map(self._guess, op.regions))
            total += sum(self[name] for name in ops.callees(op)[:1])
        return total


class Work:
    """Emits `total` ahead of a loop. An inner count that varies is taken at the middle trip."""

    def __init__(self, r: Rewriter, loop: Op, functions: FunctionCosts) -> None:
        self._r, self._functions = r, functions
        self._trip = loop.regions[0].params[0]
        self._middles: dict[Value, Value] = {}
        self.uneven = False  # whether some trips may take much longer than others
        self.total = self._loop(loop)

    def _loop(self, loop: Op) -> Value:
        b, count, depth = self._r.b, loop.args[0], self._trip.depth
        trips: Value = const(GUESSED_TRIPS, F64)
        if loop.code is ops.FOR and follows_from(count, depth, self._middles):
            self.uneven |= not follows_from(count, depth, self._middles.keys() - {self._trip})
            count = b.emit(ops.MAX, replay(self._r, count, depth, self._middles), 0)
            self._middles[loop.regions[0].params[0]] = b.emit(ops.FLOORDIV, count, 2)
            trips = b.coerce(count, F64)
        else:
            self.uneven = True
        return b.mul(trips, self._region(loop.regions[0]))

    def _region(self, region: Region) -> Value:
        b, fixed, varying = self._r.b, 1.0, []
        for op in region.ops:
            fixed += cost_of(op) + sum(self._functions[name] for name in ops.callees(op)[:1])
            if op.code in ops.LOOPS:
                varying.append(self._loop(op))
            elif op.code is ops.IF:
                varying += [b.mul(self._region(arm), 0.5) for arm in op.regions]
                inside = (each for arm in op.regions for each in arm.walk())
                self.uneven |= any(each.code in ops.LOOPS for each in inside)
            self.uneven |= op.code.is_call
        total: Value = const(fixed, F64)
        for part in varying:
            total = b.add(total, part)
        return total
