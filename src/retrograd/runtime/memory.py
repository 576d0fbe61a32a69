"""What the allocator holds."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from retrograd.runtime.core import runtime

_LiveCounters = ctypes.c_int64 * (64 * 16)


def live_blocks() -> int:
    """How many buffers compiled code has allocated and not yet released."""
    return sum(_LiveCounters.from_address(runtime().library.address("rg_live")))


def cached_bytes() -> int:
    """The size of the free blocks that the arena keeps for later calls."""
    return runtime().word("rg_arena_bytes").value


def empty_arena() -> None:
    """Return those blocks to the system."""
    runtime().run("rg_arena_empty")


@dataclass
class Peak:
    bytes: int = 0


@contextmanager
def measure_peak() -> Iterator[Peak]:
    """The most bytes live at once in buffers allocated within the block, by any thread."""
    measuring, live, highest = map(runtime().word, ("rg_measuring", "rg_measured", "rg_peak"))
    peak, before, enclosing = Peak(), live.value, highest.value
    highest.value = before
    measuring.value += 1
    try:
        yield peak
    finally:
        measuring.value -= 1
        peak.bytes = highest.value - before
        highest.value = max(highest.value, enclosing)
