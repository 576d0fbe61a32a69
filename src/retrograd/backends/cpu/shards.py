"""Deals a module's functions into shards, which LLVM compiles side by side.

    define internal @f() noinline {...}   ->   define @f() {...}   in one shard
                                               declare @f()        in the others

A function that may be inlined goes into every shard, and is dropped where nothing calls it.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from retrograd.runtime.loader import start_thread

T = TypeVar("T")

LEAST_LINES = 400  # of a shard, whose own passes take as long to set up as about a hundred
_UNOPTIMISED_SHARE = 0.15  # of the time of a line that is optimised


def shards_of(text: str, most: int) -> list[str]:
    """Modules that link to give this one. Their code does not depend on how many they are."""
    first, *definitions = f"\n{text}".split("\ndefine ")
    common, weights = [first], dict[str, float]()
    for each in definitions:
        body, end, rest = each.partition("\n}")
        head = body.partition("\n")[0]
        if head.startswith("internal ") and " noinline" not in head:
            common.append(f"define {each}")
            continue
        common.append(rest)
        share = _UNOPTIMISED_SHARE if " optnone" in head else 1
        weights[body.removeprefix("internal ") + end] = share * body.count("\n")
    if (count := int(sum(weights.values()) // LEAST_LINES)) < 2:
        return [text]
    loads, homes = [0.0] * min(count, most, len(weights)), dict[str, int]()
    for function in sorted(weights, key=weights.__getitem__, reverse=True):
        home = homes[function] = loads.index(min(loads))
        loads[home] += weights[function]
    return [
        "\n".join([*(f"define {f}" if homes[f] == k else _declared(f) for f in weights), *common])
        for k in range(len(loads))
    ]


def _declared(function: str) -> str:
    return "declare " + function.partition("\n")[0].removesuffix("{")


def side_by_side(work: Callable[[str], T], shards: Sequence[str], threads: int) -> list[T]:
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
