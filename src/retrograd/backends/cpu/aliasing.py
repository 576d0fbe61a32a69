"""Tells LLVM which accesses cannot meet."""

from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases
from retrograd.backends.cpu.text import Module
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Value
from retrograd.ir.types import Array, is_reference

ACCESSES = frozenset({ops.LOAD, ops.STORE, ops.ACCUMULATE})


class Aliasing:
    """Sites that one access can touch form a class, and each class is a type of its own."""

    def __init__(self, program: Program, module: Module) -> None:
        self._aliases = Aliases(program)
        self._module = module
        self._leaders: dict[Value, Value] = {}
        self._tags: dict[Value, str] = {}
        accessed = {self._aliases.sites(op.args[0]) for op in program.walk() if op.code in ACCESSES}
        for first, *others in filter(None, accessed):
            for site in others:
                self._leaders[self._leader(site)] = self._leader(first)

    def _leader(self, site: Value) -> Value:
        leaders = self._leaders
        while (above := leaders.setdefault(site, site)) is not site:
            leaders[site] = leaders.setdefault(above, above)
            site = above
        return site

    def tag(self, memory: Value) -> str:
        """The metadata for an access to `memory`."""
        if not (sites := self._aliases.sites(memory)):
            return ""
        leader = self._leader(next(iter(sites)))
        if leader not in self._tags:
            node = self._module.metadata
            type = node(f'!"class {len(self._tags)}"', node('!"retrograd"'), "i64 0")
            self._tags[leader] = f", !tbaa {node(type, type, 'i64 0')}"
        return self._tags[leader]

    def unshared(self, launch: Op, captured: Sequence[Value]) -> set[Value]:
        """The captured arrays that are a chunk's only way to whatever it writes of them."""
        aliases, inside = self._aliases, list(launch.regions[0].walk())
        references = [value for value in captured if is_reference(value.type)]
        # What a chunk can reach through memory, or other chunks update while it runs.
        exposed: set[Value] = set()
        for op in inside:
            if op.code is ops.LOAD and is_reference(op.result.type):
                exposed |= aliases.sites(op.result)
            elif op.code is ops.CALL:
                exposed |= aliases.reachable(op.args)
            elif op.code is ops.ACCUMULATE and op.attr.atomic:
                exposed |= aliases.sites(op.args[0])
        written = aliases.written(launch)

        def is_unshared(array: Value) -> bool:
            sites = aliases.sites(array)
            if not sites or sites & exposed:
                return False
            others = (other for other in references if other is not array)
            return not sites & written or not any(aliases.may_alias(array, b) for b in others)

        return {each for each in references if isinstance(each.type, Array) and is_unshared(each)}
