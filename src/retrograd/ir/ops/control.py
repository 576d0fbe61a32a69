"""Ops that direct control: loops, branches and checks."""

from collections.abc import Sequence
from dataclasses import dataclass

from retrograd.ir.nodes import FALSE, Effect, Op, OpCode, Region, Value
from retrograd.ir.ops.registry import register, require_types, takes_indices
from retrograd.ir.types import BOOL, I64, Type


@dataclass(frozen=True, slots=True)
class LoopInfo:
    """The attr of `for`."""

    identity: int = 0  # of a threaded loop under reverse mode, shared with its reverse; else 0
    prange: bool = False  # the user asked for it to be parallel, so races are theirs to hear of
    promised: bool = False  # they wrote independent=True
    independent: bool = False  # proved: no trip touches memory that another one writes
    commutes: bool = False  # it was threaded, so its trips may still run in any order
    fallback: bool = False  # the rarely taken copy of a loop, not worth optimising
    segments: str = ""  # see Note [Segments]; only ever set within reverse mode
    role: str = ""  # "blocks" or "threads", in a cooperative kernel
    spans_inner: bool = False  # on a device: the loop that ends its body shares its grid
    first_thread: int = 0  # of a loop over threads: the one that runs trip 0
    reason: str = ""  # why it is or is not parallel, for the report


@dataclass(frozen=True, slots=True)
class Failure:
    """The attr of `check`. `message` is a format string over the op's other operands."""

    exception: type[BaseException]  # a Warning is issued after the call, and stops nothing
    message: str


def _for_type(args: tuple[Value, ...], attr: LoopInfo) -> tuple[Type, ...]:
    require_types(args[:2], (I64, BOOL))
    return tuple(arg.type for arg in args[2:])


def _while_type(args: tuple[Value, ...], attr: None) -> tuple[Type, ...]:
    require_types(args[:1], (BOOL,))
    return (I64, *(arg.type for arg in args[1:]))


def _if_type(args: tuple[Value, ...], results: tuple[Type, ...]) -> tuple[Type, ...]:
    require_types(args, (BOOL,))
    return results


def _check_type(args: tuple[Value, ...], attr: Failure) -> tuple[Type, ...]:
    require_types(args[:1], (BOOL,))
    return ()


# for(count, threaded, *initial) { trip, *carried -> *carried } -> *carried
# Trips run from 0 to count - 1; a negative count means none. Where `threaded` is true, they
# conflict at most through accumulations, so they may run in any order.
FOR = register(OpCode("for", Effect.NESTED, _for_type))
# while(go, *initial) { trip, *carried -> go, *carried } -> trips, *carried
WHILE = register(OpCode("while", Effect.NESTED, _while_type))
# if(condition; result types) { -> *results } { -> *results }
IF = register(OpCode("if", Effect.NESTED, _if_type))
# launch(count) { chunk -> }: run the chunks on the thread pool. The lowest to fail is reported.
LAUNCH = register(OpCode("launch", Effect.NESTED, takes_indices(1)))
# thread_count(): the threads that a `launch` here could use; 1 inside another.
THREAD_COUNT = register(OpCode("thread_count", Effect.READ, lambda args, attr: (I64,)))


# check(ok, *scalars; Failure)
CHECK = register(OpCode("check", Effect.REPORT, _check_type))
# check_index(index, extent; axis): IndexError unless -extent <= index < extent.
CHECK_INDEX = register(OpCode("check_index", Effect.REPORT, takes_indices(2)))
# iteration(index): names a `prange` trip as the source does, for the race check, which drops it.
ITERATION = register(OpCode("iteration", Effect.REPORT, takes_indices(1)))

LOOPS = frozenset({FOR, WHILE})
INDEX_FAILURE = "index {0} is out of bounds for axis {axis} with size {1}"


@dataclass(frozen=True, slots=True)
class Carried:
    """One value that a loop carries, in its four places."""

    initial: Value
    param: Value
    next: Value
    result: Value


def carried(loop: Op) -> list[Carried]:
    """What a `for` or a `while` carries from trip to trip."""
    body: Region = loop.regions[0]
    skipped = 0 if loop.code is FOR else 1
    places = (loop.args[2 - skipped :], body.params[1:], body.yields[skipped:])
    return list(map(Carried, *places, loop.results[skipped:]))


def cycle(every: Sequence[Carried], param: Value) -> list[Carried]:
    """`param`, then the carried values that it only trades places with, as swapped buffers do."""
    by_param = {each.param: each for each in every}
    found = [by_param[param]]
    while (each := by_param.get(found[-1].next)) is not None and each not in found:
        found.append(each)
    return found if each is found[0] else []


def is_threaded(op: Op) -> bool:
    return op.code is FOR and op.args[1] is not FALSE


def trip_count(loop: Op) -> Value:
    """The value that says how often a loop ran. For a `for` it can be negative."""
    return loop.args[0] if loop.code is FOR else loop.results[0]


def is_segmented(op: Op | None) -> bool:
    return op is not None and op.code is FOR and bool(op.attr.segments)
