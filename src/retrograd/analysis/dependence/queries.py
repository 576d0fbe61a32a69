"""Puts "can these two accesses touch one element?" into the prover's terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from retrograd.analysis.dominators import Guard
from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.analysis.integers.symbols import Leaf, Source, Symbol, about, leaves_of, names_from
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region
from retrograd.prover import Expr, Facts, Var, as_expr

Coincidence: TypeAlias = Callable[[Sequence[Expr], Sequence[Expr]], Expr]


@dataclass(frozen=True)
class AccessInstance:
    """One execution of an access: what it touches, and what holds if it happens."""

    indices: tuple[Symbol, ...]
    premises: tuple[Symbol, ...]

    @cached_property
    def facts(self) -> Facts:
        return about(self.indices, self.premises)

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return leaves_of((*self.indices, *self.premises))


@dataclass(frozen=True, slots=True)
class ConflictQuery:
    """Facts about two executions, and the claim that they stay apart."""

    facts: Facts
    apart: Expr
    leaves: tuple[Leaf, ...]
    second: Mapping[str, Expr]  # turns an expression of the first execution into the second's

    def is_impossible(self) -> bool:
        """By the cheap procedures alone."""
        return self.facts.entails(self.apart, thorough=False)


def same_indices(first: Sequence[Expr], second: Sequence[Expr]) -> Expr:
    equal = as_expr(1)
    for x, y in zip(first, second, strict=True):
        equal &= x == y
    return equal


def conflict_query(
    first: AccessInstance,
    second: AccessInstance,
    trip: Symbol,
    same_trip: bool = False,
    coincide: Coincidence = same_indices,
) -> ConflictQuery:
    """Whatever is defined in the loop is copied for the second side; the rest is shared."""
    facts, copies = merged(first, second, trip.depth, [trip])
    other_trip = trip.expr.substitute(copies)
    if same_trip:
        facts = facts.assume(trip.expr == other_trip)
    else:
        facts = facts.assume(trip.expr < other_trip if first is second else trip.expr != other_trip)
    elsewhere = [index.expr.substitute(copies) for index in second.indices]
    apart = ~coincide([index.expr for index in first.indices], elsewhere)
    return ConflictQuery(facts, apart, tuple(dict.fromkeys(first.leaves + second.leaves)), copies)


def merged(
    first: AccessInstance, second: AccessInstance, depth: int, others: Sequence[Symbol] = ()
) -> tuple[Facts, dict[str, Var]]:
    """The facts of both, and the second's copies of its names, and of `others`, from `depth` in."""
    private = names_from((*second.indices, *second.premises, *others), depth)
    names = {name: f"{name}'" for name in private}
    facts = first.facts.merge(second.facts.rename(names))
    return facts, {old: Var(new) for old, new in names.items()}


def access_instance(
    frame: FunctionFacts,
    point: Op | Region,
    trip: Symbol,
    indices: Sequence[Symbol] = (),
    known: Sequence[Symbol] = (),
) -> AccessInstance:
    """An execution of `point`, with the guards that bear on these indices.

    A guard that would only bring in unknowns of its own is left out. Fewer premises cannot
    make a false proof, and a witness without them does not seem to rest on array contents.
    """
    premises = list(known)
    outer: list[Symbol] = []
    passed: list[tuple[FunctionFacts, Guard]] = []
    for owner, guard, inside in _guards(frame, point, trip):
        if guard.region is not None:
            (premises if inside else outer).extend(owner.conditions(guard))
        elif inside or guard.op.code is not ops.CHECK_INDEX:
            passed.append((owner, guard))
    leaves = set(leaves_of((*indices, *premises)))
    for condition in outer:
        if not leaves.isdisjoint(condition.leaves) or not _unknowns(condition):
            premises.append(condition)
            leaves.update(condition.leaves)
    indexing = set(leaves_of(indices))
    for owner, guard in passed:
        if guard.op.code is ops.CHECK_INDEX:
            checked = owner.symbol(guard.op.args[0]).leaves
            if not checked or not indexing.issuperset(checked):
                continue
        for condition in owner.conditions(guard):
            if not leaves.isdisjoint(condition.leaves) and _unknowns(condition) <= leaves:
                premises.append(condition)
    return AccessInstance(tuple(indices), tuple(dict.fromkeys(premises)))


def _guards(
    frame: FunctionFacts, point: Op | Region, trip: Symbol
) -> Iterator[tuple[FunctionFacts, Guard, bool]]:
    """Innermost first and on through the callers, each with whether it is the loop's own."""
    inside = True
    while True:
        for guard in frame.dominators.guards_at(point):
            yield frame, guard, inside
            if inside and guard.region is not None and guard.op.code is ops.FOR:
                inside = frame.symbol(guard.region.params[0]) is not trip
        if frame.caller is None:
            return
        frame, point = frame.caller


def _unknowns(symbol: Symbol) -> set[Leaf]:
    return {leaf for leaf in symbol.leaves if leaf.source is Source.UNKNOWN}
