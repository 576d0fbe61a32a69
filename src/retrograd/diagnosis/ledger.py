"""Shares out the bytes that a gradient's meters count, among the lines whose values are kept.

meter += size   ->   meter += size; now[account] += size; most[account] = max(most, now)
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from retrograd.analysis.aliases import Aliases
from retrograd.autodiff.reverse.metering import METER
from retrograd.diagnosis.source import users_line
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Program, Region, Value, const, types_of
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64, Array
from retrograd.language.position import Position

_NOW, _MOST = 0, 1


class Ledger:
    """A gradient that gives nothing, and takes a last argument: a row for each account.

    An account is the bytes charged to one meter for values from the same lines.
    """

    def __init__(self, gradient: Program) -> None:
        self._aliases = aliases = Aliases(gradient)
        self._writers: dict[Value, list[Position]] = defaultdict(list)
        for op in gradient.main.walk():
            if op.code is ops.STORE and not self._only_moves(op):
                for site in aliases.sites(op.args[0]):
                    self._writers[site].append(users_line(op.at))
        self._accounts: dict[tuple[Value, tuple[Position, ...]], int] = {}
        self._charges: dict[Op, int] = {}
        self._find_charges(gradient.main)
        b = Builder([*types_of(gradient.main.params), Array(I64, (None, None))])
        _Clerk(b, self._charges).inline(gradient.main, b.params[:-1])
        self.program = replace(
            gradient, functions={**gradient.functions, gradient.entry: b.finish(())}
        )

    def new_rows(self) -> Any:
        return np.zeros((len(self._accounts), 2), np.int64)

    def by_line(self, rows: Any) -> Counter[Position]:
        found = Counter[Position]()
        for (_, lines), most in zip(self._accounts, rows[:, _MOST].tolist(), strict=True):
            for at in lines:
                found[at] += most // len(lines)
        return found

    def _only_moves(self, store: Op) -> bool:
        """Whether a store only moves an element, as when a tape grows."""
        load = store.args[1].op
        is_loaded = load is not None and load.code is ops.LOAD
        return bool(load and is_loaded and self._aliases.may_alias(load.args[0], store.args[0]))

    def _find_charges(self, region: Region) -> None:
        """A charge is for the memory that is made next. A refund undoes the charge before it."""
        lines: tuple[Position, ...] = ()
        for k, op in enumerate(region.ops):
            for inner in op.regions:
                self._find_charges(inner)
            if not _is_charge(op):
                continue
            if not (lines and (size := op.args[1].op) and size.code is ops.NEG):
                later = (x for x in region.ops[k:] if x.code is ops.ALLOC or x.regions)
                made = next(later, op)
                sites = self._aliases.sites(made.result) if made.code is ops.ALLOC else ()
                writers = sorted(at for site in sites for at in self._writers[site])
                lines = tuple(writers) or (users_line(op.at),)
            self._charges[op] = self._accounts.setdefault((op.args[0], lines), len(self._accounts))


def _is_meter(value: Value) -> bool:
    return value.op is not None and value.op.code is ops.ALLOC and value.op.attr.type is METER


def _is_charge(op: Op) -> bool:
    return op.code is ops.ACCUMULATE and op.attr.operator == "add" and _is_meter(op.args[0])


class _Clerk(Rewriter):
    def __init__(self, b: Builder, charges: dict[Op, int]) -> None:
        super().__init__(b)
        self.charges, self.rows = charges, b.params[-1]

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, rows = self.b, self.rows
        if op.code is ops.ALLOC and _is_meter(op.result):
            for own in {k for each, k in self.charges.items() if each.args[0] is op.result}:
                b.store(rows, const(0), [own, _NOW])
        elif (account := self.charges.get(op)) is not None:
            now = b.add(b.load(rows, [account, _NOW]), self[op.args[1]])
            b.store(rows, now, [account, _NOW])
            b.store(rows, b.emit(ops.MAX, now, b.load(rows, [account, _MOST])), [account, _MOST])
        return self.copy(op)
