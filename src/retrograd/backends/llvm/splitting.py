"""Cuts huge regions into functions of modest size, since LLVM's time grows faster than theirs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Scalar

LARGEST_REGION = 6000  # in ops, at any depth


def split_huge_regions(program: Program, largest: int = LARGEST_REGION) -> Program:
    functions, sizes = dict(program.functions), _Sizes()
    for name, body in program.functions.items():
        if sizes[body] > largest:
            functions[name] = _Splitter(name, functions, sizes, largest).function(body)
    return replace(program, functions=functions)


class _Sizes(dict[Region, int]):
    def __missing__(self, region: Region) -> int:
        size = self[region] = sum(map(self.of, region.ops))
        return size

    def of(self, op: Op) -> int:
        return 1 + sum(self[region] for region in op.regions)


class _Splitter(Rewriter):
    """Scalars pass between the pieces through memory: there can be thousands of them."""

    def __init__(self, name: str, functions: dict[str, Region], sizes: _Sizes, largest: int):
        super().__init__()
        self.name = name
        self.functions = functions
        self.sizes = sizes
        self.largest = largest
        self.spilled: dict[Value, tuple[Value, int]] = {}  # to an array, at an index

    def __getitem__(self, old: Value) -> Value:
        if old in self.spilled:
            array, index = self.spilled[old]
            return self.b.load(array, [index])
        return super().__getitem__(old)

    def inline(self, region: Region, args: Sequence[Value] = ()) -> list[Value]:
        if self.sizes[region] <= self.largest:
            return super().inline(region, args)
        self.bind(region.params, args)
        runs = list(self._runs(region))
        inputs = [run.free_values() for run in runs]
        shared = {value for values in (*inputs, region.yields) for value in values}
        self._spill(
            [v for run in runs if not self._stays(run) for v in run.values() if v in shared]
        )
        for run, needed in zip(runs, inputs, strict=True):
            if self._stays(run):
                super().inline(run)
            else:
                self._outline(run, needed, [value for value in run.values() if value in shared])
        return self.each(region.yields)

    def _stays(self, run: Region) -> bool:
        """An op with a huge region is split inside instead."""
        return any(self.sizes[region] > self.largest for region in run.ops[0].regions)

    def _runs(self, region: Region) -> Iterator[Region]:
        run: list[Op] = []
        size = 0
        for op in region.ops:
            if run and size + self.sizes.of(op) > self.largest // 4:
                yield Region((), tuple(run), ())
                run, size = [], 0
            run.append(op)
            size += self.sizes.of(op)
        yield Region((), tuple(run), ())

    def _spill(self, values: Sequence[Value]) -> None:
        scalars = [value for value in values if isinstance(value.type, Scalar)]
        counts = Counter(value.type for value in scalars)
        arrays = {type: self.b.alloc(type, [count]) for type, count in counts.items()}
        for value in scalars:
            counts[value.type] -= 1
            self.spilled[value] = arrays[value.type], counts[value.type]

    def _outline(self, run: Region, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        spilled = self.spilled
        passed = {value: self[value] for value in inputs if value not in spilled}
        arrays = [spilled[value][0] for value in (*inputs, *outputs) if value in spilled]
        args = list(dict.fromkeys([*passed.values(), *arrays]))
        piece = Rewriter(b := Builder(arg.type for arg in args))
        params = dict(zip(args, b.params, strict=True))
        for value in inputs:
            if value in spilled:
                array, index = spilled[value]
                piece.bind([value], [b.load(params[array], [index])])
            else:
                piece.bind([value], [params[passed[value]]])
        stored = {value for value in outputs if value in spilled}
        for op in run.ops:
            piece.visit(op)
            for value in filter(stored.__contains__, op.results):
                array, index = spilled[value]
                b.store(params[array], piece[value], [index])
        returned = [value for value in outputs if value not in spilled]
        name = f"{self.name} piece {len(self.functions)}"
        self.functions[name] = b.finish(piece.each(returned))
        self.b.at = run.ops[0].at
        self.bind(returned, self.b.call(name, args, (value.type for value in returned)))
