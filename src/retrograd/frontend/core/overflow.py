"""Finds the operators on Python's integers whose overflow could be seen.

Note [Overflow]. Python's integers have no bound, and ours have 64 bits. But the low bits of a sum
or a product depend only on the low bits of its operands, so wrapping is harmless wherever a mask
follows. The first translation checks nothing. This file then works out how many bits of each value
are wanted, and the next translation checks just the operators of which more than 64 are.

    h = (h * 31 + c) & 0xFFFF      16 bits are wanted: no check
    a[i * n + j]                   the index has its own check
    x / (f * k)                    all bits are wanted: OverflowError, if f * k does not fit

A sum is not checked where it only steers loops and indices, nor where a loop adds a small step.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from retrograd.analysis.flow import transfers
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Value, const
from retrograd.ir.types import I64, Scalar

_WORD = 64
_STEERING, _ALL = _WORD + 1, _WORD + 2  # more than a word: for a test or a divisor; as a number
_COUNT_BITS = 48  # of an extent or a trip, which no memory or lifetime exceeds
_STEP_BITS = 32
_RING = frozenset(
    {ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.NOT, ops.OR, ops.XOR, ops.SELECT, ops.WRAP}
)
_ORDERING = frozenset({ops.MIN, ops.MAX, ops.ABS, ops.FLOORDIV, ops.MOD})
_TESTS = frozenset({ops.LT, ops.LE, ops.EQ, ops.NE})


@dataclass(frozen=True, slots=True)
class Wrapping:
    """An operator that may wrap."""

    site: Hashable
    name: str  # that of its op
    operands: tuple[Value, Value]
    in_loop: bool


def overflowing_sites(program: Program, wrapping: Mapping[Value, list[Wrapping]]) -> set[Hashable]:
    if not wrapping:
        return set()
    wanted = _wanted_bits(program)
    trips = {op.regions[0].params[0] for op in program.walk() if op.code in ops.LOOPS}

    @cache
    def size(value: Value, depth: int = 8) -> int:
        """The bits that its magnitude may need."""
        if isinstance(value, Const):
            return abs(int(value.value)).bit_length()
        op = value.op
        if value in trips or (op is not None and op.code is ops.DIM):
            return _COUNT_BITS
        if op is None or not op.code.elementwise or not depth:
            return _WORD
        if op.code is ops.CONVERT:
            source = op.args[0].type
            return source.bits if isinstance(source, Scalar) and source.kind != "f" else _WORD
        if op.code is ops.SELECT:
            return max(size(arg, depth - 1) for arg in op.args[1:])
        sizes = [size(arg, depth - 1) for arg in op.args]
        if op.code is ops.MOD or (op.code is ops.AND and _mask_bits(op.args[1]) < _WORD):
            return sizes[1]
        if op.code in (ops.FLOORDIV, ops.SHR, ops.MIN, ops.MAX, ops.NEG, ops.ABS):
            return max(sizes)
        return min(_result_bits(op.code.name, sizes), _WORD)

    def needs_check(result: Value, each: Wrapping) -> bool:
        sizes = list(map(size, each.operands))
        if wanted[result] <= _WORD or _result_bits(each.name, sizes) < _WORD:
            return False
        is_step = each.in_loop and min(sizes) <= _STEP_BITS
        return each.name not in ("add", "sub") or (wanted[result] == _ALL and not is_step)

    return {e.site for result, every in wrapping.items() for e in every if needs_check(result, e)}


def _result_bits(name: str, sizes: list[int]) -> int:
    if name in ("add", "sub"):
        return max(sizes) + 1
    return sum(sizes) if name == "mul" else _WORD


def _mask_bits(mask: Value) -> int:
    is_mask = isinstance(mask, Const) and mask.value >= 0
    return int(mask.value).bit_length() if is_mask and isinstance(mask, Const) else _ALL


def _wanted_bits(program: Program) -> Mapping[Value, int]:
    wanted: dict[Value, int] = defaultdict(int)
    sources: dict[Value, list[Value]] = defaultdict(list)
    pending = [(value, _ALL) for value in program.main.yields]
    for op in program.walk():
        for source, target in transfers(op, program):
            sources[target].append(source)
        if not op.code.elementwise and op.code.effect is not Effect.NESTED:
            pending += [(arg, _WORD) for arg in op.args]
        if op.code in (ops.STORE, ops.ACCUMULATE):
            pending.append((op.args[1], _ALL))
        elif op.code.declare:
            pending += [(arg, _ALL) for arg in op.args]
        elif op.code is ops.FOR:
            pending.append((op.args[0], _STEERING))
        elif op.code in _TESTS:
            pending += [(arg, _STEERING) for arg in op.args]
        elif op.code is ops.CONVERT and op.attr != I64:
            pending.append((op.args[0], _ALL))
    while pending:
        value, bits = pending.pop()
        if value.type == I64 and bits > wanted[value]:
            wanted[value] = bits
            pending += [(source, bits) for source in sources.get(value, ())]
            if value.op is not None and value.op.code.elementwise:
                pending += _asked_by(value.op, bits)
    return wanted


def _asked_by(op: Op, bits: int) -> Iterator[tuple[Value, int]]:
    """What an op wants of each operand, to give so many bits of its result."""
    first, last = op.args[0], op.args[-1]
    constant = int(last.value) if isinstance(last, Const) and last.type == I64 else -1
    if op.code in _RING:
        yield from ((arg, bits) for arg in op.args)
    elif op.code is ops.AND:
        for value, mask in ((first, last), (last, first)):
            is_hidden_mask = _is_low_ones(mask)
            yield value, min(bits, _WORD if is_hidden_mask else _mask_bits(mask))
    elif op.code is ops.MOD and constant > 0 and constant.bit_count() == 1:
        yield first, constant.bit_length() - 1
    elif op.code is ops.SHL:
        yield from ((first, bits), (last, _STEERING))
    elif op.code is ops.SHR and constant >= 0 and bits <= _WORD - constant:
        yield first, bits + constant
    elif op.code in _ORDERING or op.code is ops.SHR:
        yield from ((arg, max(bits, _STEERING)) for arg in op.args)


def _is_low_ones(mask: Value) -> bool:
    """Whether it may serve as a mask, being given from outside or made as `size - 1`."""
    op = mask.op
    if op is None or op.code is ops.LOAD:
        return not isinstance(mask, Const)
    return op.code is ops.ADD and op.args[1] is const(-1)
