"""Finds two accesses that conflict, and that nothing puts in order.

Note [Runs]. Sort the accesses to one byte by when they happened, and cut them into runs that do
not conflict: reads, or atomics with one operator, or a single write. Order is transitive, so there
is no race if each access is ordered after all those of the run before its own.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from retrograd.backends.cuda.simulator.machine import ADDRESS, BYTES, ROUND, SITE, THREAD, Integers
from retrograd.ir import ops
from retrograd.ir.nodes import Op

_WRITE = 0

Ordering = Callable[[Integers, Integers], Any]  # for rows of two logs: does each precede the other?


class Race(NamedTuple):
    """Two rows of a log."""

    first: Integers
    second: Integers


def describe(access: Op) -> str:
    if access.code is ops.LOAD:
        return "reads"
    if access.code is ops.ACCUMULATE and access.attr.atomic:
        return f"updates atomically ({access.attr.operator})"
    return "writes"


def classify(sites: Sequence[Op]) -> Integers:
    """A class for each site. Accesses of one class do not conflict, unless they are writes."""
    classes = {"writes": _WRITE}
    return np.array([classes.setdefault(describe(op), len(classes)) for op in sites], np.int64)


def distinct(log: Integers) -> Integers:
    """The log without repeats. Within a round, the order of its rows does not matter."""
    log = log[np.lexsort(log.T)]
    return log[_changes(*log.T)]


def find_race(log: Integers, classes: Integers, precedes: Ordering | None) -> Race | None:
    """A race in the log, if any.

    With no `precedes`, only the accesses of one thread are in order.
    """
    if not len(log):
        return None
    rows, cells = _cells(log)
    kinds = classes[log[rows, SITE]]
    order = np.lexsort((kinds, log[rows, THREAD], log[rows, ROUND], cells))
    log, cells, kinds = log[rows[order]], cells[order], kinds[order]

    # Most cells belong to one thread.
    opens = np.flatnonzero(_changes(cells))
    threads = log[:, THREAD]
    is_shared = np.minimum.reduceat(threads, opens) < np.maximum.reduceat(threads, opens)
    kept = np.repeat(is_shared, np.diff(opens, append=len(cells)))
    log, cells, kinds = log[kept], cells[kept], kinds[kept]

    # See Note [Runs]. All accesses step through the runs before their own together.
    opens_run = _changes(cells, kinds) | (kinds == _WRITE)
    starts, runs = np.flatnonzero(opens_run), np.cumsum(opens_run) - 1
    later = np.flatnonzero(~_changes(cells)[starts[runs]])
    earlier = starts[runs[later] - 1]
    while len(later):
        first, second = log[earlier], log[later]
        ordered = first[:, THREAD] == second[:, THREAD]
        if precedes:
            ordered |= precedes(first, second)
        if not ordered.all():
            return Race(first[ordered.argmin()], second[ordered.argmin()])
        remaining = earlier + 1 < starts[runs[later]]
        earlier, later = earlier[remaining] + 1, later[remaining]
    return None


def _changes(*columns: Integers) -> np.ndarray[Any, np.dtype[np.bool_]]:
    """Where a row differs from the one before."""
    differs = np.zeros(len(columns[0]), bool)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return differs


def _cells(log: Integers) -> tuple[Integers, Integers]:
    """Cut memory wherever an access starts or ends. Gives each row with each of its cells."""
    starts, ends = log[:, ADDRESS], log[:, ADDRESS] + log[:, BYTES]
    cuts = np.sort(np.concatenate([starts, ends]))
    cuts = cuts[_changes(cuts)]
    first = np.searchsorted(cuts, starts)
    counts = np.searchsorted(cuts, ends) - first
    rows = np.repeat(np.arange(len(log)), counts)
    return rows, first[rows] + np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
