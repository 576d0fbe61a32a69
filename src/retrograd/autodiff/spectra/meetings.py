"""Finds the ops at which a spectrum's values meet its vectors, as in `(v * f(w)) @ v.T`.

Each float has a set of *makes*: how many vectors, and whether any value, its terms are made of.
A term of two vectors and a value needs no more of either, so what is later done with such terms
alone is no meeting. That keeps the meetings beside the decomposition, even in a long simulation.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.flow import transfers
from retrograd.autodiff.limits import CHOICES, LINEAR, curved_pairs
from retrograd.ir import ops
from retrograd.ir.nodes import Effect, Op, Region, Value
from retrograd.ir.types import is_float, is_reference


class Make(NamedTuple):
    vectors: int  # none, an odd number (1) or an even number (2)
    valued: bool


Makes = frozenset[Make]
VALUE, VECTOR, PROJECTOR = Make(0, True), Make(1, False), Make(2, False)


def is_spectrum(op: Op) -> bool:
    return op.code is ops.OPAQUE_CALL and bool(op.attr.spectrum)


def parts_of(spectrum: Op) -> tuple[Sequence[Value], Sequence[Value]]:
    """A spectrum's values, and its vectors."""
    results = ops.differentiable(spectrum.results)
    return results[: spectrum.attr.spectrum], results[spectrum.attr.spectrum :]


class Meetings:
    def __init__(self, aliases: Aliases, spectra: Sequence[Op]) -> None:
        self.aliases, self.spectra = aliases, spectra
        self.found: set[Op] = set()
        self._makes: dict[Hashable, Makes] = defaultdict(frozenset)
        self._changes = self._spectra_seen = 0
        self._active = [aliases.program.entry]
        self._visit(aliases.program.main)

    def are_left_apart(self, results: Iterable[Value]) -> bool:
        """Whether the caller could put values and vectors together from these."""
        makes = frozenset().union(*map(self.makes, results))
        return any(make.vectors == 1 for make in makes) or {VALUE, PROJECTOR} <= makes

    def places(self, value: Value) -> list[Hashable]:
        if is_reference(value.type):
            return [(site, None) for site in self.aliases.sites(value)]
        return [value]

    def makes(self, value: Value) -> Makes:
        return frozenset().union(*(self._makes[place] for place in self.places(value)))

    def _add(self, places: Iterable[Hashable], makes: Iterable[Make]) -> None:
        makes = frozenset(makes)
        for place in places:
            self._changes += not makes <= self._makes[place]
            self._makes[place] |= makes

    def _visit(self, region: Region) -> None:
        for op in region.ops:
            if op in self.spectra:
                self._spectra_seen += 1
                for part, make in zip(parts_of(op), (VALUE, VECTOR), strict=True):
                    self._add((place for each in part for place in self.places(each)), [make])
            elif op.code is ops.LOAD and is_float(op.result.type):
                slots = self.aliases.slots(op)
                self._add([op.result], (make for slot in slots for make in self._makes[slot]))
            elif op.code.effect is Effect.WRITE and is_float(op.args[1].type):
                self._write(op)
            elif op.code.elementwise or op.code is ops.OPAQUE_CALL:
                self._compute(op)
            elif op.regions or op.code is ops.CALL:
                self._enter(op)

    def _write(self, op: Op) -> None:
        for slot in self.aliases.slots(op):
            makes = self.makes(op.args[1])
            if op.code is ops.ACCUMULATE:
                makes, self._makes[slot] = _summed(self._makes[slot], makes), frozenset()
            self._add([slot], makes)

    def _enter(self, op: Op) -> None:
        """A loop is followed round, unless it decomposes anew: what it carries is then complete."""
        program, is_call = self.aliases.program, op.code is ops.CALL
        entered = [op.attr.name] if is_call and op.attr.name not in self._active else []
        self._active += entered
        for _ in range(3 if op.code in ops.LOOPS else 1):
            self._transfer(op)
            before = self._changes, self._spectra_seen
            for region in (*op.regions, *(program.functions[name] for name in entered)):
                self._visit(region)
            self._transfer(op)
            if self._changes == before[0] or self._spectra_seen != before[1]:
                break
        del self._active[len(self._active) - len(entered) :]

    def _transfer(self, op: Op) -> None:
        for source, target in transfers(op, self.aliases.program):
            if is_float(source.type):
                self._add([target], self._makes[source])

    def _compute(self, op: Op) -> None:
        given = [self.makes(arg) for arg in op.args]
        if not any(given) or op.code.partials is ops.flat or is_spectrum(op):
            return
        for x, y in curved_pairs(op):
            pairs = product(self.makes(x), self.makes(y))
            if any(b.valued and (a.vectors == 1 or (a.vectors and b == VALUE)) for a, b in pairs):
                self.found.add(op)
        makes: Makes = frozenset()
        for k, operand in enumerate(given):
            is_term = op.code in LINEAR or (op.code is ops.FMA and k == 2)
            if op.code in CHOICES:
                makes |= operand
            else:
                makes = (_summed if is_term else _multiplied)(makes, operand)
        if op.code is ops.POW:  # of a vector, it may be a square
            makes |= _multiplied(makes, makes)
        results = ops.differentiable(op.results)
        self._add((place for result in results for place in self.places(result)), makes)


def _summed(first: Makes, second: Makes) -> Makes:
    def vectors(a: Make, b: Make) -> int:
        return 1 if 1 in (a.vectors, b.vectors) else max(a.vectors, b.vectors)

    pairs = product(first, second)
    return frozenset(Make(vectors(a, b), a.valued or b.valued) for a, b in pairs) or first | second


def _multiplied(first: Makes, second: Makes) -> Makes:
    def vectors(a: Make, b: Make) -> int:
        return total - 2 if (total := a.vectors + b.vectors) > 2 else total

    pairs = product(first, second)
    return frozenset(Make(vectors(a, b), a.valued or b.valued) for a, b in pairs) or first | second
