"""Guesses the time of one trip of a loop, as LLVM would compile it and in lockstep.

The unit is one plain instruction. Only the ratio of the two guesses matters.
"""

from collections.abc import Container

from retrograd.analysis.op_costs import GROUP, GUESSED_TRIPS, cost_of
from retrograd.analysis.reductions import reductions
from retrograd.analysis.strides import is_consecutive, leaping
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Region
from retrograd.ir.types import is_float, is_integer
from retrograd.schedule.simd.independence import is_innermost
from retrograd.schedule.simd.rows import FEW_TRIPS, may_run_by_lane
from retrograd.schedule.simd.variation import Variation

NATIVE_LANES = 4  # of float64 in one instruction
_BY_LLVM = 3.0  # the gain of its vectoriser, after the trips that it leaves over
_SHUFFLED = 1.5  # the gain of shuffling whole vectors, over gathering or scattering
_LATENCY = 1.4  # of a scalar loop in which each trip waits for the one before
_LOOP = 12.0  # to start a loop, and to mispredict its end
_HANDING_OVER = 2.0  # of values between the vectors and a loop that runs lane by lane
_MISS = 6.0  # of the cache
_BRANCH = 6.0  # on data
_IDLING = 1.3  # of lanes that wait for the others to leave a loop
_WITHOUT_VECTOR_FORM = {"mod", "fmod", "floordiv", "gamma", "lgamma", "erfc", "tan", "asin", "acos"}
_WITHOUT_VECTOR_FORM |= {"asinh", "acosh", "atanh"}
_SCATTERED = {ops.LOAD: 2.5, ops.STORE: 2.5, ops.ACCUMULATE: 4.5}


def suits_llvm(loop: Op) -> bool:
    """Whether LLVM's vectoriser is likely to take it."""
    if not is_innermost(loop) or loop.attr.fallback:
        return False
    body = loop.regions[0]
    effects = {op.code.effect for op in body.walk()}
    if Effect.REPORT in effects or (Effect.WRITE in effects and not loop.attr.independent):
        return False
    summed = reductions(loop)
    states = {each.param for each in ops.carried(loop) if each.param not in summed}
    # A value that is only handed to later trips, as by a gathered stencil, is no recurrence.
    tainted = {param: {param} for param in states}
    for op in body.walk():
        if sources := {param for arg in op.args for param in tainted.get(arg, ())}:
            tainted.update(dict.fromkeys(op.results, sources))
    return not any(each.param in tainted.get(each.next, ()) for each in ops.carried(loop))


def _trips(loop: Op) -> float:
    count = loop.args[0]
    return (
        max(count.value, 0) if loop.code is ops.FOR and isinstance(count, Const) else GUESSED_TRIPS
    )


def _is_rare(region: Region) -> bool:
    """Whether it is the slow version of some code, or the growth of a tape."""
    return any(
        (op.code is ops.FOR and op.attr.fallback) or (op.code is ops.ALLOC and op.attr.extends)
        for op in region.ops
    )


def _likely_arms(branch: Op) -> list[Region]:
    then, otherwise = branch.regions
    checks = [sum(op.code is ops.CHECK_INDEX for op in arm.ops) for arm in branch.regions]
    if checks[0] < checks[1] and len(then.ops) > len(otherwise.ops) // 2:
        return [then]
    return [arm for arm in branch.regions if not _is_rare(arm)]


def _shuffles(loop: Op) -> float:
    """What it costs LLVM's vectoriser to assemble the elements that are not neighbours."""
    trip = loop.regions[0].params[0]
    accesses = (op for op in loop.regions[0].walk() if op.code in ops.ACCESSES)
    return sum(_SCATTERED[op.code] for op in accesses if not is_consecutive(op, trip)) / _SHUFFLED


def rows_of(variation: Variation) -> frozenset[Op]:
    """The inner loops that each lane had better run by itself. See `rows`."""
    loops = (op for op in variation.inside if op.code is ops.FOR and suits_llvm(op))
    return frozenset(
        loop
        for loop in loops
        if may_run_by_lane(loop, variation)
        and _trips(loop) > FEW_TRIPS
        and _scalar_loop(loop, variation, ()) < _lockstep_loop(loop, variation, ())
    )


def scalar_cost(region: Region, variation: Variation, rows: Container[Op]) -> float:
    """The `rows` take the same time either way, and are left out."""
    total = 0.0
    for op in region.ops:
        if op.code in ops.LOOPS:
            total += 0 if op in rows else _scalar_loop(op, variation, rows)
        elif op.code is ops.IF:
            arms = [scalar_cost(arm, variation, rows) for arm in _likely_arms(op)]
            total += sum(arms) / max(len(arms), 1)
            total += _BRANCH if len(arms) > 1 and variation.diverges(op) else 1
        else:
            total += cost_of(op) + (op.code is ops.ACCUMULATE)
    return total


def _scalar_loop(loop: Op, variation: Variation, rows: Container[Op]) -> float:
    trip = scalar_cost(body := loop.regions[0], variation, rows)
    ours = variation.loop.attr.commutes and is_innermost(loop)
    # LLVM leaves such accesses scalar, and lanes would share their cache lines.
    if ours and (misses := leaping(body, body.params[0])):
        trip += _MISS * len(misses)
    elif suits_llvm(loop):
        trip = trip / _BY_LLVM + _shuffles(loop)
    elif is_innermost(loop):
        trip *= _LATENCY
    return _LOOP + _trips(loop) * trip


def _lockstep_loop(loop: Op, variation: Variation, rows: Container[Op]) -> float:
    trip = lockstep_cost(loop.regions[0], variation, rows)
    if variation.diverges(loop):
        trip = _IDLING * (trip + (2 + len(loop.results)) / NATIVE_LANES)
    return _LOOP / GROUP + _trips(loop) * trip


def lockstep_cost(region: Region, variation: Variation, rows: Container[Op]) -> float:
    total = 0.0
    for op in region.ops:
        if op.code in ops.LOOPS:
            total += _HANDING_OVER if op in rows else _lockstep_loop(op, variation, rows)
        elif op.code is ops.IF:
            arms = [lockstep_cost(arm, variation, rows) for arm in _likely_arms(op)]
            total += sum(arms) + 1 if variation.diverges(op) else sum(arms) / max(len(arms), 1)
        elif op.code in ops.ACCESSES:
            total += _access_cost(op, variation)
        elif not variation.varies(*op.args, *op.results):
            total += cost_of(op) / GROUP
        else:
            by_lane = _calls_out(op) or (op.code is ops.CONVERT and _is_rounding(op))
            total += cost_of(op) / (1 if by_lane else NATIVE_LANES)
    return total


def _is_rounding(convert: Op) -> bool:
    """Whether it goes between floats and integers, which AVX2 does one lane at a time."""
    types = convert.args[0].type, convert.result.type
    return any(map(is_float, types)) and any(map(is_integer, types))


def _calls_out(op: Op) -> bool:
    return op.code.name in _WITHOUT_VECTOR_FORM or "." in op.code.name


def _access_cost(op: Op, variation: Variation) -> float:
    masked, own = op in variation.masked, variation.is_own(op.args[0])
    if variation.varies(*ops.indices(op)):
        if not masked and not own and variation.is_consecutive(op):
            return 2 / NATIVE_LANES
        return _SCATTERED[op.code] + masked / NATIVE_LANES
    if own:
        return (
            1 + (op.code is ops.ACCUMULATE) + (masked and op.code is not ops.LOAD)
        ) / NATIVE_LANES
    return (1 if op.code is ops.LOAD else 10) / GROUP
