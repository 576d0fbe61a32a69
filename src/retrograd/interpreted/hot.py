"""Decides which calls are worth compiling, by the work that interpreting them has recorded."""

from typing import Any

from retrograd.interpreted.compiled import Declined, compiled_call, obstacle
from retrograd.interpreted.graph import work
from retrograd.interpreted.runs import running, survey

WORTH_COMPILING = 400_000  # units of `work`, which take about as long as a small compilation
WORTH_DISPATCHING = 500  # the units that a compiled call costs, however little it does
_MOST_DECLINES = 3


class Heat:
    """Of one function or one loop, over all the runs of this process."""

    def __init__(self) -> None:
        self.work = self.visits = self.declines = 0
        self.is_open = False  # a recursion is measured once, at its outermost call

    def is_hot(self, expected: float = 0) -> bool:
        """`expected` is the work that the visit in progress still has to do."""
        total = self.work + expected
        if total < WORTH_COMPILING or self.declines >= _MOST_DECLINES:
            return False
        run = running()
        is_allowed = run is not None and run.compiles and run.order <= 2
        return is_allowed and total >= WORTH_DISPATCHING * self.visits

    def attempt(self, function: Any, args: Any, keywords: dict[str, Any]) -> Any:
        """The compiled call's result, or NotImplemented."""
        try:
            found = compiled_call(function, args, keywords)
        except Declined as declined:
            self.declines += _MOST_DECLINES if declined.__cause__ else 1
            return NotImplemented
        self.declines = 0
        return found

    def call(self, original: Any, rewritten: Any, /, *args: Any, **keywords: Any) -> Any:
        if (errors := survey.get()) is not None and original.__code__ not in errors:
            errors[original.__code__] = obstacle(original, args, keywords)
        is_worth_it = self.work >= WORTH_COMPILING and self.is_hot()
        if is_worth_it and (found := self.attempt(original, args, keywords)) is not NotImplemented:
            return found
        if self.is_open:
            return rewritten(*args, **keywords)
        self.is_open, start = True, work()
        try:
            return rewritten(*args, **keywords)
        finally:
            self.is_open = False
            self.work += work() - start
            self.visits += 1
