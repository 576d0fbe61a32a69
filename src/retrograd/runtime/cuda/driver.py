"""All that is asked of a GPU. The simulator replaces this layer and nothing above it."""

from collections.abc import Sequence
from typing import Any, Protocol

DEFAULT_STREAM = 1  # the handle of CUDA's legacy default stream, and its number in DLPack


class Driver(Protocol):
    """Addresses and streams are integers. Work on a stream runs in order, and later."""

    name: str  # for messages
    ordinal: int
    total_memory: int

    def __hash__(self) -> int: ...

    def allocate(self, size: int) -> int:
        """An address that is a multiple of 256, or MemoryError."""

    def free(self, address: int) -> None:
        """Waits for the work that may still be using it."""

    def upload(self, target: int, source: int, size: int, stream: int) -> None:
        """The host's bytes, which are not page-locked, have been read when this returns."""

    def download(self, target: int, source: int, size: int, stream: int) -> None:
        """Returns once the bytes have arrived."""

    def copy(self, target: int, source: int, size: int, stream: int) -> None: ...

    def clear(self, target: int, size: int, stream: int) -> None: ...

    def synchronise(self, stream: int) -> None: ...

    def load(self, code: Any) -> Sequence[Any]:
        """A handle for each kernel of a `DeviceCode`, which stays loaded while any one lives."""

    def launch(self, kernel: Any, blocks: int, width: int, parameters: int, stream: int) -> None:
        """A kernel has one parameter, whose bytes have been read when this returns."""
