"""Keeps a gradient's tapes within a memory budget.

The plain gradient, which is faster, is tried first. If its tapes outgrow the budget, the call is
undone and made again with checkpoints, as are later calls of the same size. Other programs share a
GPU, so one that turns out to have too little free memory halves the default budget.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np

from retrograd.autodiff.reverse.driver import UNLIMITED, Taping
from retrograd.autodiff.reverse.metering import TapeOverflow
from retrograd.dispatch.call import Call
from retrograd.ir.guesses import WrongGuess
from retrograd.runtime.cuda.driver import DeviceFull
from retrograd.runtime.system import usable_memory
from retrograd.transforms.protocols import Selection

T = TypeVar("T")

DEFAULT_SHARE = 0.5
MOST_SIZES = 1024
MOST_HALVINGS = 5
MOST_LEVELS = 3  # of nested loops with checkpoints, as in epochs of batches of steps
_RETRIED = TapeOverflow, DeviceFull, WrongGuess


@cache
def _default_budget() -> int:
    return int(usable_memory() * DEFAULT_SHARE)


def budget_of(call: Call) -> int:
    stated, driver = call.specialisation.options.memory, call.specialisation.driver
    if stated is not None:
        return min(stated, 1 << 62)
    return int(driver.total_memory * DEFAULT_SHARE) if driver else _default_budget()


@contextmanager
def restoring(call: Call, failures: tuple[type[Exception], ...] = _RETRIED) -> Iterator[None]:
    """Puts the arguments back after one of these failures, so that the call can be made again."""
    leaves = call.flat.leaves
    before = {k: leaves[k].copy() for k in call.specialisation.written}
    try:
        yield
    except failures:
        for k, contents in before.items():
            leaves[k][...] = contents
        raise


def within_budget(call: Call, attempt: Callable[[Taping], T], copies: int = 1) -> T:
    """`copies` counts the tape itself and each tangent that it will have."""
    budget = budget_of(call) // copies
    if call.specialisation.driver and call.specialisation.options.memory is None:
        for _ in range(MOST_HALVINGS):
            if not _has_failed(call, (DeviceFull, budget)):
                with suppress(DeviceFull):
                    return _within(budget, call, attempt)
                _note_failure(call, (DeviceFull, budget))
            budget //= 2
    return _within(budget, call, attempt)


def _within(budget: int, call: Call, attempt: Callable[[Taping], T]) -> T:
    if not _has_failed(call, budget):
        with suppress(TapeOverflow):
            return _guess_first(call, attempt, budget)
        _note_failure(call, budget)
    messages = []  # a deeper level quotes only its own share of the budget
    for levels in range(1, MOST_LEVELS + 1):
        try:
            with restoring(call):
                return attempt(Taping(budget=budget, checkpointed=levels))
        except TapeOverflow as overflow:
            messages.append(overflow.args)
    raise MemoryError(*messages[0])


def _guess_first(call: Call, attempt: Callable[[Taping], T], budget: int) -> T:
    """See Note [Guesses]."""
    if call.specialisation.guessing:
        with suppress(WrongGuess), restoring(call):
            return attempt(Taping(budget=budget, guessing=True))
        call.specialisation.guessing = False
    with restoring(call):
        return attempt(Taping(budget=budget))


def within_inner_budget(call: Call, attempt: Callable[[Taping], T], copies: int = 1) -> T:
    """The same for code whose only tapes are those of gradients that it asks for itself."""
    has_tapes = call.specialisation.has_gradients
    return within_budget(call, attempt, copies) if has_tapes else attempt(UNLIMITED)


def evaluate(call: Call) -> Sequence[Any]:
    """Make the call, with no derivative."""
    leaves = call.flat.leaves
    return within_inner_budget(call, lambda inner: call.run(call.variant(inner=inner), *leaves))


def output_shapes(call: Call, output: Selection) -> list[tuple[int, ...]]:
    """The shapes of selected results. Those of arrays take a dry run to find."""
    if output.is_scalars:
        return [()] * len(output.leaves)
    results = evaluate(call.dry_run())
    return [np.shape(results[k]) for k in output.leaves]


def _has_failed(call: Call, trial: Hashable) -> bool:
    failures = call.specialisation.over_budget
    return bool(failures) and (trial, _size_of(call)) in failures


def _note_failure(call: Call, trial: Hashable) -> None:
    failures = call.specialisation.over_budget
    if len(failures) >= MOST_SIZES:
        failures.clear()
    failures.add((trial, _size_of(call)))


def _size_of(call: Call) -> Hashable:
    sizes = (
        leaf if isinstance(leaf, int | np.integer) else np.shape(leaf) for leaf in call.flat.leaves
    )
    return tuple(sizes)
