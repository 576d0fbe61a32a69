"""The launches of one call, and how the host learns that one has failed.

Note [Status]. Kernels are queued without waiting. A thread that fails writes to the call's status,
in device memory, and every later kernel then leaves at once. The host reads the status whenever it
needs a value, and at the end of the call. Each thread has a rank, from the number of its launch
and its own; the lowest to fail is reported, so a loop fails as it would in order.

Note [Heaps]. What threads allocate comes from pools that the launch reserves for each block, and
a large grid runs in waves that reuse them. If the need cannot be known beforehand, the launch
guesses, keeps a copy of all that the kernel writes, and waits. Where a pool overflowed, it puts
those copies back, enlarges the pool, and runs the kernel again.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from retrograd.runtime.context import FAILURE_VALUES
from retrograd.runtime.cuda.arrays import DeviceArray
from retrograd.runtime.cuda.queue import Queue
from retrograd.runtime.cuda.streams import Buffer, Stream

THREAD_BITS = 40  # of a rank, here and in `device.ll`
NO_FAILURE = 2**63 - 1
MOST_UNCHECKED = 1024  # launches, so that a long queue does not delay Ctrl-C
MOST_BLOCKS = 2**31 - 1
FIRST_GUESS = 64  # elements in a pool, for each thread
HEAP_SHARE = 0.25  # of the device's memory
_POOL_ALIGNMENT = 256


class Status(IntEnum):
    """The fields of a call's status, as offsets in words. `failures.ll` also knows them."""

    RANK = 0
    LOCK = 1
    FAILURE = 2
    WARNINGS = 3 + FAILURE_VALUES


class Parameter(IntEnum):
    """The first words of a kernel's parameter. Each pool's address and capacity follow them, and
    then the kernel's arguments. `device.ll` also knows them."""

    STATUS = 0
    LAUNCH = 1  # the rank of the launch's thread 0
    FIRST_BLOCK = 2  # of this wave
    NEEDED = 3  # the address of a word for each pool, where threads note what they lacked
    POOLS = 4


@dataclass(slots=True)
class LoadedKernel:
    handle: Any
    width: int
    pools: Sequence[int]  # the bytes that a block takes for each unit of a pool's capacity
    is_sized: bool  # whether a launch knows the capacities that it needs
    learned: dict[int, int] = field(default_factory=dict)  # capacities, from earlier overflows


class Launches:
    """`deliver(failure, warnings)` takes those parts of the status, and raises or warns."""

    def __init__(
        self,
        stream: Stream,
        warning_words: int,
        deliver: Callable[[bytes, bytes], None],
        budget: int | None,
    ) -> None:
        self.stream, self._deliver = stream, deliver
        self._heap_limit = int(HEAP_SHARE * stream.driver.total_memory)
        if budget is not None:
            self._heap_limit = min(self._heap_limit, budget)
        self._words = np.zeros(Status.WARNINGS + warning_words, np.int64)  # the host's copy
        self._status = stream.allocate(self._words.nbytes)
        self.queue = Queue(stream.driver.entry_points, stream.handle, self._status.address)
        self.queue.most_unchecked = MOST_UNCHECKED
        self._forget_failure()

    def _forget_failure(self) -> None:
        self._words[Status.RANK] = NO_FAILURE
        self._transfer(self.stream.driver.upload, self._status.address, self._words.ctypes.data)

    def _read_status(self) -> None:
        self._transfer(self.stream.driver.download, self._words.ctypes.data, self._status.address)
        self.stream.synchronise()
        self.queue.unchecked = 0

    def _transfer(self, how: Callable[..., None], target: int, source: int) -> None:
        how(target, source, self._words.nbytes, self.stream.handle)

    def check(self) -> None:
        """Raise the failure of any kernel so far."""
        if self.queue.unchecked:
            self._read_status()
        if self._words[Status.RANK] != NO_FAILURE:
            self._words[Status.RANK] = NO_FAILURE  # it is raised once
            self._report(self._words[Status.FAILURE : Status.WARNINGS].tobytes())

    def wait(self) -> None:
        """Wait for all that is queued, and then `check`."""
        if not self.queue.unchecked:
            self.stream.synchronise()
        self.check()

    def finish(self) -> None:
        self.wait()
        self._report(b"")

    def _report(self, failure: bytes) -> None:
        warnings = self._words[Status.WARNINGS :].tobytes()
        self._words[Status.WARNINGS :] = 0
        self._deliver(failure, warnings)

    def launch(self, kernel: LoadedKernel, blocks: int, parameters: int) -> None:
        """`parameters` is the address of the kernel's, with its arguments in place."""
        self._run(kernel, blocks, parameters, ())

    def launch_with_heap(
        self,
        kernel: LoadedKernel,
        blocks: int,
        parameters: int,
        expected: Sequence[int],
        written: Sequence[DeviceArray],
    ) -> None:
        """See Note [Heaps]. `expected` are the capacities, as far as they are known."""
        fits = _block_bytes(kernel, expected) <= HEAP_SHARE * self.stream.driver.total_memory
        if kernel.is_sized and fits:
            self._run(kernel, blocks, parameters, expected)
            return
        # A size that is out of reach may belong to a branch that is never taken.
        capacities = [
            max(size * fits, kernel.learned.get(k, FIRST_GUESS)) for k, size in enumerate(expected)
        ]
        copies = [array.copy() for array in written]
        while any(needed := self._try(kernel, blocks, parameters, capacities)):
            larger = [max(now, 2 * wanted) for now, wanted in zip(capacities, needed, strict=True)]
            if _block_bytes(kernel, larger) > self.stream.driver.total_memory:
                break  # and the thread's own MemoryError stands
            capacities = larger
            kernel.learned.update((k, larger[k]) for k, wanted in enumerate(needed) if wanted)
            for array, copy in zip(written, copies, strict=True):
                array[...] = copy
            self._forget_failure()
        self.check()

    def _try(
        self, kernel: LoadedKernel, blocks: int, parameters: int, capacities: Sequence[int]
    ) -> list[int]:
        """Gives the capacity that each pool was found to lack, or zero."""
        needed = DeviceArray.zeros(self.stream, (len(capacities),), np.uint64)
        self._run(kernel, blocks, parameters, capacities, needed.window.ctypes.data)
        self._read_status()
        return list(np.asarray(needed).tolist())

    def _run(
        self,
        kernel: LoadedKernel,
        blocks: int,
        parameters: int,
        capacities: Sequence[int],
        needed: int = 0,
    ) -> None:
        if self.queue.unchecked >= MOST_UNCHECKED:
            self.check()
        words = (ctypes.c_int64 * (Parameter.POOLS + 2 * len(capacities))).from_address(parameters)
        words[Parameter.STATUS], words[Parameter.NEEDED] = self._status.address, needed
        wave = min(blocks, MOST_BLOCKS)
        if capacities:
            heap, wave = self._reserve(_block_bytes(kernel, capacities), wave)
            address = heap.address
            for k, (unit, capacity) in enumerate(zip(kernel.pools, capacities, strict=True)):
                words[Parameter.POOLS + 2 * k : Parameter.POOLS + 2 * k + 2] = [address, capacity]
                address += wave * _aligned(unit * capacity)
        for first in range(0, blocks, wave):
            self.queue.unchecked += 1
            words[Parameter.LAUNCH] = self.queue.unchecked << THREAD_BITS
            words[Parameter.FIRST_BLOCK] = first
            count, stream = min(wave, blocks - first), self.stream
            stream.driver.launch(kernel.handle, count, kernel.width, parameters, stream.handle)

    def _reserve(self, block_bytes: int, blocks: int) -> tuple[Buffer, int]:
        """Heaps for as many of the blocks as there is room for, and their number."""
        wave = max(1, min(blocks, self._heap_limit // max(block_bytes, 1)))
        while True:
            try:
                return self.stream.allocate(wave * block_bytes), wave
            except MemoryError:
                if wave == 1:
                    raise
                wave //= 2


def _aligned(size: int) -> int:
    return -(-size // _POOL_ALIGNMENT) * _POOL_ALIGNMENT


def _block_bytes(kernel: LoadedKernel, capacities: Sequence[int]) -> int:
    return sum(_aligned(unit * n) for unit, n in zip(kernel.pools, capacities, strict=True))
