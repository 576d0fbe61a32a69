"""Deals a module's functions into shards, which LLVM compiles side by side.

    define internal @f() noinline {...}   ->   define @f() {...}   in one shard
                                               declare @f()        in the others

A function that may be inlined goes into every shard, and is dropped where nothing calls it.
"""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple, TypeVar

from retrograd.runtime.loader import start_thread

T = TypeVar("T")

LEAST_LINES = 400  # of a shard, whose own passes take as long to set up as about a hundred


class Shard(NamedTuple):
    text: str
    is_glue: bool = False  # none of it is to be optimised; see Note [Glue]


def shards_of(text: str, most: int) -> list[Shard]:
    """Modules that link to give this one: up to `most`, and one more for glue.

    Their code is the same for any `most` but zero, which leaves the module whole.
    """
    first, *definitions = f"\n{text}".split("\ndefine ")
    common, lines, glue = [first], dict[str, int](), list[str]()
    for each in definitions:
        body, end, rest = each.partition("\n}")
        head, function = body.partition("\n")[0], body.removeprefix("internal ") + end
        if head.startswith("internal ") and " noinline" not in head:
            common.append(f"define {each}")
            continue
        common.append(rest)
        if " optnone" in head:
            glue.append(function)
        else:
            lines[function] = body.count("\n")
    count = min(sum(lines.values()) // LEAST_LINES, len(lines))
    if not most or (count < 2 and sum(each.count("\n") for each in glue) < LEAST_LINES):
        return [Shard(text)]
    groups: list[list[str]] = [[] for _ in range(min(max(count, 1), most))]
    for function in sorted(lines, key=lines.__getitem__, reverse=True):
        min(groups, key=lambda group: sum(map(lines.__getitem__, group))).append(function)

    def module(own: Collection[str]) -> str:
        functions = (f"define {f}" if f in own else _declared(f) for f in (*lines, *glue))
        return "\n".join([*functions, *common])

    return [Shard(module(set(own)), own is glue) for own in (*groups, glue) if own]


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
