"""A queue of work on a device, and the memory that it reuses.

Work on one stream runs in order, so a block can be handed out again as soon as nothing refers to
it, even while kernels that use it still wait to run.
"""

import threading
import weakref
from collections import defaultdict
from typing import Any

from retrograd.runtime.cuda.driver import DEFAULT_STREAM, DeviceFull, Driver

SMALLEST_BLOCK = 256
KEPT_SHARE = 0.25  # of the device's memory, between calls

_streams: dict[Driver, dict[int, "Stream"]] = defaultdict(dict)
_lock = threading.RLock()


class Buffer:
    """Bytes of a device's memory. NumPy can describe them, but must never touch them."""

    def __init__(self, address: int, size: int) -> None:
        self.address, self.size = address, size

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "typestr": "|u1",
            "shape": (self.size,),
            "data": (self.address, False),
        }


def stream_on(driver: Driver, handle: int = DEFAULT_STREAM) -> "Stream":
    with _lock:
        known = _streams[driver]
        return known.get(handle) or known.setdefault(handle, Stream(driver, handle))


def _size_class(size: int) -> int:
    """There are eight to each doubling."""
    step = max(SMALLEST_BLOCK, 1 << max(size.bit_length() - 4, 0))
    return max(-(-size // step), 1) * step


class Stream:
    def __init__(self, driver: Driver, handle: int) -> None:
        self.driver, self.handle = driver, handle
        self._free: dict[int, list[int]] = defaultdict(list)  # addresses, by size
        self._lent: dict[weakref.ref[Buffer], tuple[int, int]] = {}
        # Python code in a finaliser could swallow a Ctrl-C, so a buffer's end is only listed.
        self._ended: list[weakref.ref[Buffer]] = []

    def allocate(self, size: int, zeroed: bool = False) -> Buffer:
        if size > self.driver.total_memory:
            raise self._exhausted(size)
        rounded = _size_class(size)
        with _lock:
            self._collect()
            address = self._free[rounded].pop() if self._free[rounded] else self._fresh(rounded)
            buffer = Buffer(address, rounded)
            self._lent[weakref.ref(buffer, self._ended.append)] = address, rounded
        if zeroed and size:
            self.driver.clear(address, size, self.handle)
        return buffer

    def synchronise(self) -> None:
        self.driver.synchronise(self.handle)

    def bytes_in_use(self) -> int:
        with _lock:
            self._collect()
            return sum(size for _, size in self._lent.values())

    def trim(self) -> None:
        """Other libraries share the device, so only so much is kept for the next call."""
        with _lock:
            self._return_blocks(keeping=int(KEPT_SHARE * self.driver.total_memory))

    def has_free_block(self, size: int) -> bool:
        with _lock:
            self._collect()
            return bool(self._free[_size_class(size)])

    def _collect(self) -> None:
        while self._ended:
            address, size = self._lent.pop(self._ended.pop())
            self._free[size].append(address)

    def _fresh(self, size: int) -> int:
        try:
            return self.driver.allocate(size)
        except MemoryError:
            for stream in _streams[self.driver].values():
                stream._return_blocks()
        try:
            return self.driver.allocate(size)
        except MemoryError:
            raise self._exhausted(size) from None

    def _return_blocks(self, keeping: int = 0) -> None:
        """The largest go first, so that the next call makes the fewest allocations."""
        self._collect()
        excess = sum(size * len(addresses) for size, addresses in self._free.items()) - keeping
        if excess > 0:
            self.synchronise()
        for size, addresses in sorted(self._free.items(), reverse=True):
            while addresses and excess > 0:
                self.driver.free(addresses.pop())
                excess -= size

    def _exhausted(self, size: int) -> DeviceFull:
        name, total = self.driver.name, self.driver.total_memory
        return DeviceFull(f"unable to allocate {size:,} bytes on {name}, which has {total:,}")
