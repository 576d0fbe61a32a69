"""Tells LLVM which accesses cannot meet."""

import itertools
from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases, SiteClasses
from retrograd.analysis.strides import is_consecutive
from retrograd.backends.llvm.text import Module
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Program, Region, Value
from retrograd.ir.types import Array, Layout, is_reference

_MOST_COMPARED = 200  # accesses in one loop; each pair of them is examined
_TAGGED = ops.ACCESSES | {ops.GATHER, ops.SCATTER}


class Aliasing:
    """Sites that one access can touch form a class, and each class is a type of its own."""

    def __init__(self, program: Program, module: Module) -> None:
        self.aliases = Aliases(program)
        self._module = module
        self._tags: dict[Value, str] = {}
        accessed = {self.aliases.sites(op.args[0]) for op in program.walk() if op.code in _TAGGED}
        self._classes = SiteClasses(accessed)

    def tag(self, memory: Value) -> str:
        """The metadata for an access to `memory`."""
        if (leader := self._classes.of(self.aliases.sites(memory))) is None:
            return ""
        if leader not in self._tags:
            node = self._module.metadata
            type = node(f'!"class {len(self._tags)}"', node('!"retrograd"'), "i64 0")
            self._tags[leader] = f", !tbaa {node(type, type, 'i64 0')}"
        return self._tags[leader]

    def tolerates_interleaving(self, body: Region) -> bool:
        """Whether LLVM can safely be told that the trips of this loop are independent.

        It then drops the dependences within a trip too, and in merging strided accesses it moves
        loads up and stores down. So no write may meet a later access, unless neither is strided.
        """
        accesses = [op for op in body.walk() if op.code in ops.ACCESSES]
        if len(accesses) > _MOST_COMPARED:
            return False
        strided = {access for access in accesses if not is_consecutive(access, body.params[0])}
        # An inner loop may be unrolled, which puts each of its accesses after all the others.
        repeats = any(op.code in ops.LOOPS for op in body.walk())
        pairs = (
            itertools.product(accesses, accesses)
            if repeats
            else itertools.combinations(accesses, 2)
        )
        return not any(
            (write in strided or later in strided) and self._may_meet(write, later)
            for write, later in pairs
            if write.code is not ops.LOAD
        )

    def _may_meet(self, first: Op, second: Op) -> bool:
        memory, other = first.args[0], second.args[0]
        if memory is not other:
            return self.aliases.may_alias(memory, other)
        if isinstance(memory.type, Array) and memory.type.layout is not Layout.CONTIGUOUS:
            return True  # a stride may be zero
        pairs = zip(ops.indices(first), ops.indices(second), strict=True)
        return not any(
            isinstance(i, Const) and isinstance(j, Const) and i is not j for i, j in pairs
        )

    def unshared(self, launch: Op, captured: Sequence[Value]) -> set[Value]:
        """The captured arrays that are a chunk's only way to whatever it writes of them."""
        aliases, inside = self.aliases, list(launch.regions[0].walk())
        references = [value for value in captured if is_reference(value.type)]
        # What a chunk can reach through memory, or other chunks update while it runs.
        exposed: set[Value] = set()
        for op in inside:
            if op.code is ops.LOAD and is_reference(op.result.type):
                exposed |= aliases.sites(op.result)
            elif op.code is ops.CALL:
                exposed |= aliases.reachable(op.args)
            elif isinstance(op.attr, ops.Accumulation) and op.attr.atomic:
                exposed |= aliases.sites(op.args[0])
        written = aliases.written(launch)

        def is_unshared(array: Value) -> bool:
            sites = aliases.sites(array)
            if not sites or sites & exposed:
                return False
            others = (other for other in references if other is not array)
            return not sites & written or not any(aliases.may_alias(array, b) for b in others)

        return {each for each in references if isinstance(each.type, Array) and is_unshared(each)}
