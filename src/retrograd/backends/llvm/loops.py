"""Decides how each loop polls for signals and what LLVM is told about it."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from retrograd.analysis.strides import is_consecutive
from retrograd.backends.llvm import compositions, elementary
from retrograd.backends.llvm.aliasing import Aliasing
from retrograd.backends.llvm.arithmetic import calls_libm
from retrograd.backends.llvm.text import Module
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value
from retrograd.runtime import loader

MASKED_TAIL = "llvm.loop.vectorize.predicate.enable"
STRIP = 1 << 16  # trips of an inner loop between polls
_BRIEF = 1 << 12  # a loop of constant counts that runs no more ops than this takes no time
_SLOW_TRIP = 100  # ops; beside so many, setting up a strip costs nothing
_SHORT_BODY = 12  # ops; a longer body hides the latency of its own sums
_MOST_STRIDED = 128  # accesses; LLVM's vectoriser compares every pair, and then gives up
_AFFINE = frozenset({ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.WRAP})


class Polling(Enum):
    NEVER = auto()
    EACH_TRIP = auto()
    EACH_STRIP = auto()  # the trips run in strips, so that they can still be vectorised


@dataclass(frozen=True, slots=True)
class _Work:
    ops: int  # one run's worth, with loops of unknown length counted once
    lengthy: bool  # whether it holds a loop or a call that could take long


class LoopPlanner:
    def __init__(self, module: Module, aliasing: Aliasing, prompt: bool = False) -> None:
        """If `prompt`, even an inner loop that walks an array polls when its trips are slow."""
        self._prompt = prompt
        self._aliasing = aliasing
        self._module = module
        self._work: dict[Region, _Work] = {}
        self.numbered: list[Op] = []  # by the number in each loop's metadata

    def polling(self, loop: Op, nested: bool) -> Polling:
        """An inner loop that walks an array ends soon enough for the loop around it to poll."""
        body = loop.regions[0]
        if loop.code is ops.WHILE or self._work_of(body).lengthy:
            return Polling.EACH_TRIP
        count = loop.args[0]
        if isinstance(count, Const) and count.value <= STRIP:
            return Polling.NEVER
        ends_soon = nested and _walks_memory(body) and not (self._prompt and self._is_slow(body))
        return Polling.NEVER if ends_soon else Polling.EACH_STRIP

    def _is_slow(self, body: Region) -> bool:
        is_long = self._work_of(body).ops > _SLOW_TRIP
        return is_long or any(
            op.code.name in compositions.BY_NAME or calls_libm(op.code, self._module)
            for op in body.walk()
        )

    def _work_of(self, region: Region) -> _Work:
        if region not in self._work:
            total, lengthy = sum(map(_weight, region.ops)), False
            for op in region.ops:
                lengthy |= op.code.is_call or op.code in (ops.WHILE, ops.LAUNCH)
                for inner in map(self._work_of, op.regions):
                    size = inner.ops
                    if op.code is ops.FOR:
                        count = op.args[0]
                        size *= max(count.value, 0) if isinstance(count, Const) else 1
                        lengthy |= not isinstance(count, Const) or size > _BRIEF
                    total, lengthy = total + size, lengthy or inner.lengthy
            self._work[region] = _Work(total, lengthy)
        return self._work[region]

    def access_group(self, loop: Op) -> str | None:
        """A group for the accesses of a loop that is independent and could be vectorised."""
        if loop.code is not ops.FOR or not loop.attr.independent or loop.attr.fallback:
            return None
        body = loop.regions[0]
        if self._work_of(body).lengthy or not self._aliasing.tolerates_interleaving(body):
            return None
        return self._module.distinct()

    def hints(self, loop: Op, cold: bool, group: str | None) -> str:
        """The metadata for a loop's back edge."""
        node, body = self._module.metadata, loop.regions[0]
        plain = cold or self._work_of(body).lengthy
        sums = any(op.attr is ops.Rounding.REORDER for op in body.ops)
        interleaved = sums and not plain and self._work_of(body).ops <= _SHORT_BODY
        hints = [
            node('!"retrograd.loop"', f"i32 {len(self.numbered)}", f"i32 {int(interleaved)}"),
            node(f'!"llvm.loop.unroll.{"disable" if plain else "runtime.disable"}"'),
        ]
        self.numbered.append(loop)
        if cold or _strided_accesses(body) > _MOST_STRIDED:
            hints.append(node('!"llvm.loop.vectorize.enable"', "i1 false"))
        if interleaved:
            hints.append(node('!"llvm.loop.interleave.count"', "i32 2"))
        if not plain and self._ends_under_a_mask(loop):
            hints.append(node(f'!"{MASKED_TAIL}"', "i1 true"))
        if group:
            hints.append(node('!"llvm.loop.parallel_accesses"', group))
        return f", !llvm.loop {self._module.distinct(*hints, names_itself=True)}"

    def _ends_under_a_mask(self, loop: Op) -> bool:
        """Whether the trips that do not fill a vector had better run as one than singly."""
        body = loop.regions[0]
        if not loader.has_avx512() or loop.code is not ops.FOR or isinstance(loop.args[0], Const):
            return False
        accesses = (op for op in body.walk() if op.code in ops.ACCESSES)
        return all(is_consecutive(op, body.params[0]) for op in accesses)

    def strip_hints(self) -> str:
        """The metadata for the back edge of a loop over strips."""
        no_unrolling = self._module.metadata('!"llvm.loop.unroll.disable"')
        return f", !llvm.loop {self._module.distinct(no_unrolling, names_itself=True)}"


def _weight(op: Op) -> int:
    slow = op.code in (ops.DIV, ops.SQRT) or op.code.name in elementary.BY_NAME
    return _SHORT_BODY if slow else 1


def _strided_accesses(body: Region) -> int:
    """The number of accesses to one component of each trip's small vector or matrix."""
    indices = (ops.indices(op) for op in body.ops if op.code in ops.ACCESSES)
    return sum(len(at) > 1 and isinstance(at[-1], Const) for at in indices)


def _walks_memory(body: Region) -> bool:
    """Whether every trip touches an element whose index is linear in the trip."""
    moving: set[Value] = {body.params[0]}
    for op in body.ops:
        if op.code in _AFFINE and not moving.isdisjoint(op.args):
            moving.add(op.result)
        elif op.code in ops.ACCESSES and not moving.isdisjoint(ops.indices(op)):
            return True
    return False


def vectorised_loops(optimised: str) -> set[int]:
    """The numbers of the loops that use vectors after LLVM's loop vectoriser has had them."""
    nodes = dict(re.findall(r"^(!\d+) = (?:distinct )?!\{(.*)\}$", optimised, re.MULTILINE))
    found = set()
    for block in optimised.split("\n\n"):
        if edge := re.search(r"!llvm\.loop (!\d+)", block):
            hints = " ".join(nodes.get(hint, "") for hint in nodes[edge[1]].split(", ")[1:])
            tag = re.search(r'"retrograd\.loop", i32 (\d+), i32 (\d)', hints)
            # LLVM puts the same mark on a loop that it has only interleaved.
            if tag and "isvectorized" in hints and (tag[2] == "0" or re.search(r"<\d+ x ", block)):
                found.add(int(tag[1]))
    return found
