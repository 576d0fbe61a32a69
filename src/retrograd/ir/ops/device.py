"""Ops of code that runs on a GPU, or on its simulator.

Note [Device form]. Every thread of every block runs the region of a `kernel`. Its free values are
its arguments, and it has no results: sums leave through atomic accumulations. It holds no call,
no `launch` and no threaded loop. Each `barrier` is reached by all of a block's threads together.

The only outside memory that it touches is arrays of numbers that lie on the device: the entry's
parameters, and what the host allocates in space "device". Records, arrays of references and
reference counts stay on the host. An `alloc` in a kernel is:

- in space "shared", one buffer for each block. It is in the kernel's own region, has constant
  extents, and is not zeroed. Its elements may be references.
- in space "private", on the stack of the thread. It has constant extents, may be zeroed, and is
  not used once its region has ended.
- in no space, of any size, from the heap of the thread; or in space "block", from that of the
  block, by its first thread. It lasts until the block ends, and other threads can be handed it
  through shared memory.

Note [Failed threads]. A thread whose check fails cannot simply leave, since others may wait for it
at a barrier or a flag. So what threads do separately stands under `if healthy()`. A thread that
fails there goes to the end of that branch, skips all later ones, and still synchronises. Its
whole block leaves at the next barrier. A check anywhere else must fail in all threads alike.
"""

from dataclasses import dataclass

import numpy as np

from retrograd.ir.nodes import Declared, Effect, OpCode, Value
from retrograd.ir.ops.registry import register, require, takes_indices
from retrograd.ir.types import BOOL, Scalar, Type
from retrograd.language.position import Position

WARP = 32
FLAG_IDS = range(1, 16)  # the barrier of the whole block has id 0
MOST_THREADS = 1024
MOST_SHARED_BYTES = 48 * 1024


@dataclass(frozen=True, slots=True)
class Grid:
    """The attr of `kernel`."""

    width: int  # the threads in a block
    reason: str = ""  # for the report; a kernel without one is serial code, on one thread
    joined: tuple[Position, ...] = ()  # the inner loops that share it
    proved: bool = False  # free of races with no barrier, and on no promise of the user's
    fallback: bool = False  # as for a loop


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


def _shuffle_type(args: tuple[Value, ...], distance: int) -> tuple[Type, ...]:
    require(len(args) == 1 and isinstance(args[0].type, Scalar), "expected one number")
    return (args[0].type,)


# kernel(blocks; Grid) { block, thread -> }: a count below one means no blocks.
KERNEL = register(OpCode("kernel", Effect.NESTED, takes_indices(1)))
# barrier(; Conflict): wait for the whole block. The attr is None if it only serves new memory.
BARRIER = register(OpCode("barrier", Effect.SYNCHRONISE, takes_indices(0)))
# flag_set(id; Flag): arrive at a named barrier, and carry on.
FLAG_SET = register(OpCode("flag_set", Effect.SYNCHRONISE, takes_indices(1)))
# flag_wait(id; Flag): arrive at a named barrier, and wait until all of its threads have.
FLAG_WAIT = register(OpCode("flag_wait", Effect.SYNCHRONISE, takes_indices(1)))
# shuffle(value; distance): the value of the thread whose number is this one's xor `distance`.
# A whole warp reaches it together.
SHUFFLE = register(OpCode("shuffle", Effect.SYNCHRONISE, _shuffle_type))
# vendor(target, *operands; routine): whether that routine of `runtime/cuda/vendor.py` has written
# the target. Only the host of a device asks it; anywhere else the answer is no. Like `foreign` it
# has no derivative.
VENDOR = register(
    OpCode(
        "vendor",
        Effect.NESTED,
        lambda args, routine: (BOOL,),
        lambda op, *args: np.False_,
        is_call=True,
        declare=lambda routine: Declared(writes=(0,)),
    )
)
# healthy(): only ever the condition of an `if` with no results. See Note [Failed threads].
HEALTHY = register(OpCode("healthy", Effect.READ, lambda args, attr: (BOOL,)))

SYNCHRONISING = frozenset({BARRIER, FLAG_SET, FLAG_WAIT, SHUFFLE})
