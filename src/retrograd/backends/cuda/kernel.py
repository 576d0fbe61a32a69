"""What is known of a `kernel` op before it is written."""

import math

from retrograd.analysis.aliases import Aliases
from retrograd.backends.cuda.heap import Arrangement, Heap
from retrograd.backends.llvm.layout import record_layout, size_of
from retrograd.backends.llvm.ownership import Ownership
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op
from retrograd.ir.types import Record
from retrograd.language.errors import CompileError
from retrograd.runtime.context import WORD
from retrograd.runtime.cuda.launches import Parameter

MOST_PRIVATE_BYTES = 500 * 1024  # a thread's stack holds 512 KiB, and must have room for more
MOST_PARAMETER_BYTES = 4096
_HOST_ONLY = frozenset({ops.KERNEL, ops.LAUNCH, ops.THREAD_COUNT})


class Kernel:
    def __init__(self, op: Op, symbol: str, aliases: Aliases) -> None:
        self.op, self.symbol, self.body = op, symbol, op.regions[0]
        self.width: int = op.attr.width
        inside = list(self.body.walk())
        on_host = (each for each in inside if each.code in _HOST_ONLY or each.code.needs_host)
        if stranger := next(on_host, None):
            raise CompileError("this cannot run inside a kernel on a GPU", stranger.at)

        self.ownership = Ownership(self.body, set())
        self.ownership.on_stack_if_small.clear()
        private = {each.result: _constant_size(each) for each in inside if _makes(each, "private")}
        self.ownership.on_stack |= private
        self.shared_offsets: dict[Op, int] = {}
        self.shared_bytes = 0
        for each in (each for each in inside if _makes(each, "shared")):
            self.ownership.on_stack.pop(each.result, None)
            self.shared_offsets[each] = self.shared_bytes
            self.shared_bytes += _in_words(_constant_size(each)) * WORD
        self._require(self.width, ops.MOST_THREADS, "threads")
        self._require(self.shared_bytes, ops.MOST_SHARED_BYTES, "bytes of shared memory")
        self._require(sum(private.values()), MOST_PRIVATE_BYTES, "bytes of private memory a thread")

        placed = {*self.ownership.on_stack, *(each.result for each in self.shared_offsets)}
        self.heap = Heap(op, aliases, placed)
        self.synchronises = any(each.code in ops.SYNCHRONISING for each in inside)
        self.can_fail = bool(self.heap.pools) or any(map(_can_raise, inside))

        self.arguments = {}  # the offset of each in the kernel's parameter, in words
        self.parameter_words = Parameter.POOLS + 2 * len(self.heap.pools)
        for value in self.body.free_values():
            self.arguments[value] = self.parameter_words
            self.parameter_words += _in_words(size_of(value.type))
        if self.parameter_words * WORD > MOST_PARAMETER_BYTES:
            message = f"a kernel's arguments take more than {MOST_PARAMETER_BYTES:,} bytes"
            raise CompileError(message, op.at, hint="gather its many numbers in an array")

    @property
    def pool_units(self) -> list[int]:
        """The bytes that a block takes for each unit of a pool's capacity."""
        return [
            size * (1 if arrangement is Arrangement.BY_BLOCK else self.width)
            for size, arrangement in self.heap.pools
        ]

    def _require(self, needed: int, limit: int, what: str) -> None:
        if needed > limit:
            message = f"a block needs {needed:,} {what}, and the limit is {limit:,}"
            raise CompileError(message, self.op.at, hint="share the work among more blocks")


def _in_words(size: int) -> int:
    return -(-size // WORD)


def _makes(op: Op, space: str) -> bool:
    return op.code is ops.ALLOC and op.attr.space == space


def _can_raise(op: Op) -> bool:
    is_check = op.code is ops.CHECK and not issubclass(op.attr.exception, Warning)
    return is_check or op.code is ops.CHECK_INDEX


def _constant_size(alloc: Op) -> int:
    if isinstance(alloc.attr.type, Record):
        return record_layout(alloc.attr.type).size
    extents = [int(extent.value) for extent in alloc.args if isinstance(extent, Const)]
    assert len(extents) == len(alloc.args), "see Note [Device form]"
    return size_of(alloc.attr.type.element) * math.prod(extents)
