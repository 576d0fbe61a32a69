"""Ops that direct control: loops, branches, calls, checks and requests for derivatives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from retrograd.ir.nodes import FALSE, Effect, Op, OpCode, Region, Value
from retrograd.ir.ops.external import EXTERNAL
from retrograd.ir.ops.registry import register, require_types, takes_indices
from retrograd.ir.types import BOOL, I64, Type, holds_floats


@dataclass(frozen=True, slots=True)
class LoopInfo:
    """The attr of `for`."""

    prange: bool = False  # the user asked for it to be parallel, so races are theirs to hear of
    promised: bool = False  # they wrote independent=True
    independent: bool = False  # proved: no trip touches memory that another one writes
    fallback: bool = False  # the rarely taken copy of a loop, not worth optimising
    segments: str = ""  # see Note [Segments]; only ever set within reverse mode
    role: str = ""  # "blocks" or "threads", in a cooperative kernel
    spans_inner: bool = False  # on a device: the loop that ends its body shares its grid
    first_thread: int = 0  # of a loop over threads: the one that runs trip 0
    reason: str = ""  # why it is or is not parallel, for the report


@dataclass(frozen=True, slots=True)
class Callee:
    """The attr of `call`."""

    name: str
    results: tuple[Type, ...]


@dataclass(frozen=True, slots=True)
class Derivative:
    """The attr of `gradient` and `tangent`: a function's results at `outputs`, by its parameters
    at `wrt`. The function takes and gives only scalars and arrays."""

    name: str
    results: tuple[Type, ...]  # of the op, not of the function
    wrt: tuple[int, ...]
    outputs: tuple[int, ...]
    dry_run: bool = False  # it runs on copies of the arguments that it writes
    # If not 0, it is a dry run that takes and gives stacks of one to so many derivatives, and its
    # function's own results are unspecified.
    lanes: int = 0


@dataclass(frozen=True, slots=True)
class CustomRule:
    """The attr of `custom`: a function that writes to no argument, and its derivative.

    `rule` takes the function's arguments, and then, if `mode` is "jvp", a tangent for each
    argument that holds floats, giving one for each such result; if it is "vjp", an adjoint
    for each such result, giving one for each such argument.
    """

    name: str
    results: tuple[Type, ...]
    mode: str
    rule: str
    hidden_args: tuple[int, ...] = ()  # arguments that the rule ignores, and so must not be active
    deferred_error: str = ""  # if there is no rule, the error for a derivative that needs one
    chosen: bool = False  # it holds for one derivative only; to the next, the op is a plain call


@dataclass(frozen=True, slots=True)
class Builtin:
    """The attr of `builtin`: a function of the library, and its closed-form derivatives.

    Note [Builtins]. The function only reads its arguments, returns new memory, and raises
    nothing. So the analyses never look inside, and calls that share it stay unrelated.

    A rule takes the arguments, the results, the incoming derivatives, and a flag for each of the
    first `varied` arguments that says whether it is active. The other arguments have no derivative.

    If the first `values` results are a spectrum, the last two arguments count the derivatives
    taken so far, and those of them that passed through both the spectrum and the other results.
    """

    name: str
    results: tuple[Type, ...]
    varied: int = 0
    jvp: str = ""
    vjp: str = ""
    values: int = 0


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


def _stated_results(args: tuple[Value, ...], attr: Any) -> tuple[Type, ...]:
    return tuple(attr.results)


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

# call(*args)
CALL = register(OpCode("call", Effect.NESTED, _stated_results))
# custom(*args): a call that is differentiated by the user's rule.
CUSTOM = register(OpCode("custom", Effect.NESTED, _stated_results))
# builtin(*args)
BUILTIN = register(OpCode("builtin", Effect.NESTED, _stated_results))
# Seeds and tangents are contiguous arrays that nothing else uses, or scalars.
# gradient(*args, *seeds) -> *results, *gradients: the gradients are new memory.
GRADIENT = register(OpCode("gradient", Effect.NESTED, _stated_results))
# tangent(*args, *tangents) -> *results, *tangents
TANGENT = register(OpCode("tangent", Effect.NESTED, _stated_results))

# check(ok, *scalars; Failure)
CHECK = register(OpCode("check", Effect.REPORT, _check_type))
# check_index(index, extent; axis): IndexError unless -extent <= index < extent.
CHECK_INDEX = register(OpCode("check_index", Effect.REPORT, takes_indices(2)))
# iteration(index): names a `prange` trip as the source does, for the race check, which drops it.
ITERATION = register(OpCode("iteration", Effect.REPORT, takes_indices(1)))

LOOPS = frozenset({FOR, WHILE})
CALLS = frozenset({CALL, CUSTOM, BUILTIN, EXTERNAL, GRADIENT, TANGENT})
SEALED = frozenset({BUILTIN, EXTERNAL})  # calls that are known by their operands alone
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


def callees(op: Op) -> tuple[str, ...]:
    """The functions that an op names."""
    if op.code is EXTERNAL:
        return ()
    if op.code is BUILTIN:
        return tuple(filter(None, (op.attr.name, op.attr.jvp, op.attr.vjp)))
    if op.code is CUSTOM:
        return op.attr.name, op.attr.rule
    return (op.attr.name,) if op.code in CALLS else ()


def differentiable(values: Iterable[Value]) -> list[Value]:
    """Those of a function's arguments or results that a rule takes or gives derivatives for."""
    return [value for value in values if holds_floats(value.type)]


def is_segmented(op: Op | None) -> bool:
    return op is not None and op.code is FOR and bool(op.attr.segments)
