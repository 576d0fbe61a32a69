"""Ops of code that runs on a GPU, or on its simulator.

Note [Device form]. Every thread of every block runs the region of a `kernel`. Its free values are
its arguments, and it has no results: sums leave through atomic accumulations. It holds no call,
no `launch` and no threaded loop. Each `barrier` is reached by all of a block's threads together.

References are not counted in a kernel. None is stored in memory that outlives its block, and none
is loaded from such memory except to be used while the host keeps it alive. An `alloc` there is:

- in space "shared", one buffer for each block. It is in the kernel's own region, has constant
  extents, and is not zeroed. Its elements may be references.
- in space "private", on the stack of the thread. It has constant extents, may be zeroed, and is
  not used once its region has ended.
- in no space, from the device's heap, of any size, and zeroed if asked by the thread that makes it.
  It lasts until the block ends, and other threads can be handed it through shared memory.
"""

from dataclasses import dataclass

from retrograd.ir.nodes import Effect, OpCode
from retrograd.ir.ops.registry import register, takes_indices
from retrograd.language.position import Position

WARP = 32
FLAG_IDS = range(1, 16)  # the barrier of the whole block has id 0
MOST_THREADS = 1024
MOST_SHARED_BYTES = 48 * 1024


@dataclass(frozen=True, slots=True)
class Conflict:
    """Two accesses, by different threads, that must happen in this order."""

    kind: str  # such as "read after write"
    first: Position
    second: Position


@dataclass(frozen=True, slots=True)
class Flag:
    """The attr of `flag_set` and `flag_wait`."""

    threads: int  # those that set it plus those that wait for it: whole warps
    ids: tuple[int, ...]  # all that the operand can be
    conflict: Conflict


# kernel(blocks; threads in a block) { block, thread -> }: a count below one means no blocks.
KERNEL = register(OpCode("kernel", Effect.NESTED, takes_indices(1)))
# barrier(; Conflict): wait for the whole block. The attr is None if it only serves new memory.
BARRIER = register(OpCode("barrier", Effect.SYNCHRONISE, takes_indices(0)))
# flag_set(id; Flag): arrive at a named barrier, and carry on.
FLAG_SET = register(OpCode("flag_set", Effect.SYNCHRONISE, takes_indices(1)))
# flag_wait(id; Flag): arrive at a named barrier, and wait until all of its threads have.
FLAG_WAIT = register(OpCode("flag_wait", Effect.SYNCHRONISE, takes_indices(1)))
