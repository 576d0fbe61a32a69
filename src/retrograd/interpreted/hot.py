"""Decides which calls are worth compiling, by the work that interpreting them has recorded."""

from collections.abc import Callable
from functools import partial
from typing import Any

from retrograd.interpreted.compiled import compiled_call, obstacle
from retrograd.interpreted.copies import Declined
from retrograd.interpreted.graph import work
from retrograd.interpreted.runs import running, survey

WORTH_COMPILING = 400_000  # units of `work`, which take about as long as a small compilation
WORTH_DISPATCHING = 500  # the units that a compiled call costs, however little it does
_MOST_DECLINES = 3
_SAMPLE = 64  # visits, after which a function is small if it does this part of that, or less:
_SMALL = 10


class Heat:
    """The work that one function or loop has recorded, over all the runs of this process."""

    def __init__(self) -> None:
        self.work = self.visits = self.declines = 0

    def is_hot(self, expected: float = 0) -> bool:
        """`expected` is the work that the visit in progress still has to do."""
        total = self.work + expected
        if total < WORTH_COMPILING or self.declines >= _MOST_DECLINES:
            return False
        run = running()
        is_allowed = run is not None and run.compiles and run.order <= 2
        return is_allowed and total >= WORTH_DISPATCHING * self.visits

    def attempt(self, function: Any, args: Any, keywords: dict[str, Any]) -> Any:
        return self.tried(partial(compiled_call, function, args, keywords))

    def tried(self, compiled: Callable[[], Any]) -> Any:
        """The compiled call's result, or NotImplemented."""
        try:
            found = compiled()
        except Declined as declined:
            self.declines += _MOST_DECLINES if declined.__cause__ else 1
            return NotImplemented
        self.declines = 0
        return found

    def call(self, original: Any, rewritten: Any, /, *args: Any, **keywords: Any) -> Any:
        if (errors := survey.get()) is not None and original.__code__ not in errors:
            errors[original.__code__] = obstacle(original, args, keywords)
        if self.work >= WORTH_COMPILING and self.is_hot():
            found = self.attempt(original, args, keywords)
            if found is not NotImplemented:
                return found
        # A recursion is measured once, at its outermost call, and a small function only at first.
        run = running()
        entry = run.functions.get(id(original), [None] * 2) if run else [None] * 2
        measured, entry[1], start = entry[1], rewritten, work()
        try:
            return rewritten(*args, **keywords)
        finally:
            self.work += work() - start
            self.visits += 1
            if self.visits % _SAMPLE or self.work * _SMALL >= WORTH_DISPATCHING * self.visits:
                entry[1] = measured
