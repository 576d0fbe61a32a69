"""All that is asked of a GPU. The simulator replaces this layer and nothing above it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

DEFAULT_STREAM = 1  # the handle of CUDA's legacy default stream, and its number in DLPack


class DeviceFull(MemoryError):
    """The device has too little free memory."""


class Driver(Protocol):
    """Addresses and streams are integers. Work on a stream runs in order, and later."""

    name: str  # for messages
    ordinal: int
    total_memory: int
    # The addresses of cuLaunchKernel, cuMemcpyHtoDAsync and cuMemsetD8Async, or zeros.
    entry_points: tuple[int, ...]

    def __hash__(self) -> int: ...

    def current(self) -> AbstractContextManager[None]:
        """Within this, the thread may call the entry points."""

    def allocate(self, size: int) -> int:
        """An address that is a multiple of 256, or MemoryError."""

    def free(self, address: int) -> None:
        """No work may still be using it."""

    def upload(self, target: int, source: int, size: int, stream: int) -> None:
        """The host's bytes, which are not page-locked, have been read when this returns."""

    def download(self, target: int, source: int, size: int, stream: int) -> None:
        """The bytes have arrived once the stream has been waited for."""

    def copy(self, target: int, source: int, size: int, stream: int) -> None: ...

    def clear(self, target: int, size: int, stream: int) -> None: ...

    def synchronise(self, stream: int) -> None: ...

    def load(self, code: Any) -> Sequence[Any]:
        """A handle for each kernel of a `DeviceCode`, which stays loaded while any one lives.

        Its `address` is what cuLaunchKernel takes."""

    def launch(self, kernel: Any, blocks: int, width: int, parameters: int, stream: int) -> None:
        """A kernel has one parameter, whose bytes have been read when this returns."""
