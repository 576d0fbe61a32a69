"""The limits on a program's size, beyond which compiling would exhaust the stack or never end."""

from collections.abc import Iterator
from contextlib import contextmanager

MOST_STATEMENTS = 50_000  # counting a function once for each signature
MOST_LEVELS = 500  # of branches, loops and calls, one inside another
MOST_COPIES = 10_000  # of one statement, in loops that are unrolled
MOST_ITEMS = 10_000  # of a value, counting those of the values inside it
DEEPEST_VALUE = 100


class LimitExceeded(Exception):
    """A limit is passed. Its arguments are a message and a hint, for a `CompileError`."""


def require_modest_value(items: int, depth: int = 0) -> None:
    if items > MOST_ITEMS:
        raise LimitExceeded(
            f"tuples, lists, dicts and dataclasses can hold at most {MOST_ITEMS:,} items",
            "use an array",
        )
    if depth > DEEPEST_VALUE:
        raise LimitExceeded(
            f"tuples, lists, dicts and dataclasses can nest at most {DEEPEST_VALUE} deep",
            "keep the parts in arrays, and link them by index",
        )


class LimitCounter:
    """How much of each limit one translation has used."""

    def __init__(self) -> None:
        self._statements = 0
        self._copies = 1
        self._outside = 0  # the levels around the function that is being translated
        self.deepest = 0  # the most levels met within that function, its callees included

    def add_statements(self, count: int) -> None:
        self._statements += count
        if self._statements > MOST_STATEMENTS:
            raise LimitExceeded(
                f"the code has more than {MOST_STATEMENTS:,} statements",
                "put repeated statements in a loop, or compile its parts separately",
            )

    def reach(self, levels: int) -> None:
        self.deepest = max(self.deepest, levels)
        if self._outside + levels > MOST_LEVELS:
            raise LimitExceeded(
                f"the code nests more than {MOST_LEVELS} branches, loops and calls deep",
                "shorten its longest chain of calls or `elif`s; a table in an array may do",
            )

    @contextmanager
    def in_callee(self, levels: int) -> Iterator[None]:
        """Within a function that is called so many levels down."""
        outer = self._outside, self.deepest
        self._outside, self.deepest = self._outside + levels, 0
        try:
            yield
        finally:
            self._outside, self.deepest = outer

    @contextmanager
    def unrolling(self, trips: int) -> Iterator[None]:
        outer = self._copies
        if outer * trips > MOST_COPIES:
            raise LimitExceeded(
                f"loops over tuples would make more than {MOST_COPIES:,} copies of this code",
                "loop over a range or an array, which is not unrolled",
            )
        self._copies *= trips
        try:
            yield
        finally:
            self._copies = outer
