"""The binds of a set of facts: a persistent list, indexed only when a query needs it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeAlias

from retrograd.prover import algebra
from retrograd.prover.expressions import Expr
from retrograd.prover.forms import Atom, Form, atoms_below, single

# (value,) for a value bind, (start, stop) for a range bind.
Meaning: TypeAlias = tuple[Expr, ...]

# An index is as large as its list, so only the latest are kept.
_MOST_INDEXES = 64
_indexed: deque[Definitions] = deque()


@dataclass(slots=True)
class _Index:
    """Binds by name, and what has been expanded under them."""

    values: dict[str, Form] = field(default_factory=dict)
    ranges: dict[str, Form] = field(default_factory=dict)
    expanded: dict[Atom, Form] = field(default_factory=dict)
    conditions: dict[Form, tuple[Form, ...]] = field(default_factory=dict)

    def copy(self) -> _Index:
        return _Index(
            self.values.copy(), self.ranges.copy(), self.expanded.copy(), self.conditions.copy()
        )

    def add(self, name: str, meaning: Meaning) -> None:
        if len(meaning) == 2:
            self.ranges[name] = _inside(name, meaning[0].form, meaning[1].form)
            return
        self.values[name] = meaning[0].form
        if self.expanded and algebra.variable(name).atom in self.expanded:  # taken to be free
            self.expanded, self.conditions = {}, {}


class Definitions:
    """One bind and those before it. With no arguments, the empty list."""

    __slots__ = ("_earlier", "_entry", "_family", "_index")

    def __init__(
        self, earlier: Definitions | None = None, entry: tuple[str, Meaning] | None = None
    ) -> None:
        self._earlier = earlier
        self._entry = entry
        self._index: _Index | None = None
        # The names bound in any list that grew from the same root. Others need no search.
        self._family: set[str] = set() if earlier is None else earlier._family
        if entry is not None:
            self._family.add(entry[0])

    def items(self) -> Iterator[tuple[str, Meaning]]:
        link: Definitions | None = self
        while link is not None and link._entry is not None:
            yield link._entry
            link = link._earlier

    def extended(self, name: str, meaning: Meaning) -> Definitions:
        if name in self._family:
            for bound, known in self.items():
                if bound == name:
                    _require_same(name, known, meaning)
                    return self
        return Definitions(self, (name, meaning))

    def merge(self, other: Definitions) -> Definitions:
        merged, known = self, dict(self.items())
        for name, meaning in other.items():
            if name in known:
                _require_same(name, known[name], meaning)
            else:
                merged = Definitions(merged, (name, meaning))
        return merged

    def expand(self, root: Form) -> Form:
        """`root` with every value-bound variable replaced by its definition, at any depth."""
        index = self._indexed()
        done, bound = index.expanded, index.values.keys()
        if bound.isdisjoint(root.symbols):
            return root
        pending, entered = [root], set[Atom]()
        while pending:
            for each in atoms_below(pending[-1:], done):
                if bound.isdisjoint(each.symbols):
                    done[each] = single(each)
                elif each.operands:
                    done[each] = algebra.rebuilt(each, done)
                elif all(part in done for part, _ in index.values[str(each.label)].terms):
                    done[each] = algebra.replaced(index.values[str(each.label)], done)
                elif each in entered:
                    raise ValueError(f"{each} is defined in terms of itself")
                else:
                    entered.add(each)
                    pending.append(index.values[str(each.label)])
                    break
            else:
                pending.pop()
        return algebra.replaced(root, done)

    def conditions(self, assumed: Form) -> tuple[Form, ...]:
        """The expanded conjuncts of an assumption."""
        index = self._indexed()
        if assumed not in (known := index.conditions):
            # It would leave no trace in `expanded`, by which a later bind finds what is stale.
            if index.values.keys().isdisjoint(assumed.symbols):
                return _conjuncts(assumed)
            known[assumed] = _conjuncts(self.expand(assumed))
        return known[assumed]

    def ranges(self) -> dict[str, tuple[Form, ...]]:
        """The conditions that each range bind puts on its variable."""
        return {name: self.conditions(inside) for name, inside in self._indexed().ranges.items()}

    def _indexed(self) -> _Index:
        if (index := self._index) is not None:
            return index
        entries = []
        link: Definitions | None = self
        while link is not None and (index := link._index) is None and link._entry is not None:
            entries.append(link._entry)
            link = link._earlier
        index = index.copy() if index else _Index()
        for name, meaning in entries:
            index.add(name, meaning)
        self._index = index
        _indexed.append(self)
        if len(_indexed) > _MOST_INDEXES:
            _indexed.popleft()._index = None
        return index


@lru_cache(maxsize=1024)
def _inside(name: str, start: Form, stop: Form) -> Form:
    member = algebra.variable(name)
    return algebra.all_of((algebra.at_most(start, member), algebra.less(member, stop)))


@lru_cache(maxsize=1024)
def _conjuncts(condition: Form) -> tuple[Form, ...]:
    return algebra.conjuncts(algebra.truth(condition))


def _require_same(name: str, first: Meaning, second: Meaning) -> None:
    if [each.key for each in first] != [each.key for each in second]:
        one, other = (f"range{each}" if len(each) == 2 else each[0] for each in (first, second))
        raise ValueError(f"conflicting binds: {name} is both {one} and {other}")
