"""Deals a module's functions into shards, which LLVM compiles side by side.

    define internal @f() noinline {...}   ->   define @f() {...}   in one shard
                                               declare @f()        in the others

A function that may be inlined goes into every shard, and is dropped where nothing calls it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from retrograd.backends.llvm.function import SERIAL
from retrograd.runtime.loader import start_thread

T = TypeVar("T")

LEAST_LINES = 400  # of a shard, whose own passes take as long to set up as about a hundred


class Effort(Enum):
    """What LLVM spends on a function. See Note [Glue]."""

    FULL = auto()
    LIGHT = auto()
    NONE = auto()


class Shard(NamedTuple):
    text: str
    effort: Effort = Effort.FULL


def shards_of(text: str, most: int) -> list[Shard]:
    """Modules that link to give this one: up to `most` for each effort.

    Their code is the same for any `most` but zero, which leaves the module whole.
    """
    first, *definitions = f"\n{text}".split("\ndefine ")
    common, lines = [first], dict[str, int]()
    by_effort: dict[Effort, list[str]] = {effort: [] for effort in Effort}
    for each in definitions:
        body, end, rest = each.partition("\n}")
        head, function = body.partition("\n")[0], body.removeprefix("internal ") + end
        if head.startswith("internal ") and " noinline" not in head:
            common.append(f"define {each}")
            continue
        common.append(rest)
        lines[function] = body.count("\n")
        lesser = Effort.NONE if " optnone" in head else Effort.LIGHT if SERIAL in head else None
        by_effort[lesser or Effort.FULL].append(function)
    if not most or sum(lines.values()) < 2 * LEAST_LINES:
        return [Shard(text)]

    def module(own: Collection[str]) -> str:
        return "\n".join([*(f"define {f}" if f in own else _declared(f) for f in lines), *common])

    return [
        Shard(module(set(group)), effort)
        for effort, functions in by_effort.items()
        for group in _dealt(functions, lines, 1 if effort is Effort.NONE else most)
    ]


def _dealt(functions: Sequence[str], lines: Mapping[str, int], most: int) -> list[list[str]]:
    """The functions, in groups of about equal length."""
    count = min(max(sum(map(lines.__getitem__, functions)) // LEAST_LINES, 1), most, len(functions))
    groups, loads = [list[str]() for _ in range(count)], [0] * count
    for function in sorted(functions, key=lines.__getitem__, reverse=True):
        groups[least := loads.index(min(loads))].append(function)
        loads[least] += lines[function]
    return groups


def _declared(function: str) -> str:
    return "declare " + function.partition("\n")[0].removesuffix("{")


def side_by_side(work: Callable[[Shard], T], shards: Sequence[Shard], threads: int) -> list[T]:
    """No thread outlives this, so a fork that waits for the loader's lock meets none."""
    results = [Future[T]() for _ in shards]
    waiting = list(zip(shards, results, strict=True))[::-1]

    def take_turns() -> None:
        with suppress(IndexError):  # from the `pop`, when none is left
            while True:
                shard, result = waiting.pop()
                try:
                    result.set_result(work(shard))
                except Exception as error:
                    result.set_exception(error)

    helpers = []
    try:
        with suppress(RuntimeError):  # no thread can start while Python shuts down
            for _ in range(min(threads, len(shards)) - 1):
                helpers.append(start_thread(take_turns))
        take_turns()
    finally:
        waiting.clear()
        for helper in helpers:
            helper.join()
    return [each.result() for each in results]
