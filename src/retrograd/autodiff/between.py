"""Activity between any values of a program, in place of its parameters and results."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from retrograd.analysis.activity import Activity
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.ir.types import F64


class Between(Activity):
    """The sources depend on one more parameter, and one more result depends on the sinks."""

    def __init__(self, program: Program, sources: Iterable[Value], sinks: Iterable[Value]) -> None:
        self.sources, self.sinks = set(sources), set(sinks)
        main, self.start, self.end = program.main, Value(F64), Value(F64)
        marked = Region((*main.params, self.start), main.ops, (*main.yields, self.end))
        functions = {**program.functions, program.entry: marked}
        super().__init__(replace(program, functions=functions), [-1], [-1])

    def ends(self, op: Op) -> list[tuple[Hashable, Hashable]]:
        """The dependences of an op's results that are sources or sinks."""
        edges: list[tuple[Hashable, Hashable]] = []
        edges += ((self.start, self._node(v)) for v in op.results if v in self.sources)
        edges += ((self._node(v), self.end) for v in op.results if v in self.sinks)
        return edges

    def _dependences(self, op: Op, program: Program) -> Iterable[tuple[Hashable, Hashable]]:
        return [*super()._dependences(op, program), *self.ends(op)]
