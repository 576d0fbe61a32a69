"""Cuts programs into functions of modest size, since LLVM's time grows faster than theirs.

    a = ...; (6,000 ops); b = ...   ->   call(piece 1); call(piece 2); ...

Note [Glue]. Array code is loop nests, with allocations and checks between them. Each nest becomes
a function, so nests that are alike are compiled once. What is left often does little but call, and
then LLVM does not optimise it, which would take longer than all the nests. In a large program, a
nest of recurrences gets only the light passes: the others could neither vectorise nor unroll it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from retrograd.analysis.flow import named_functions, reach, reachable_functions
from retrograd.analysis.reductions import reductions
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F32, F64, Scalar, is_float, is_reference

LARGEST_REGION = 6000  # in ops, at any depth
LARGEST_NEST = 1000  # a larger loop is cut into the nests that it holds
LEFT_WHOLE = 200  # a function of no more ops is not worth cutting
LARGE_PROGRAM = 3000
_WORK_PER_CALL = 8  # ops of arithmetic or memory, beside which a call is no longer what counts
_HUGE, _WORK_PER_CALL_IF_HUGE = 2000, 32  # optimising such a function takes seconds
_CALLS = ops.ALLOC, ops.LAUNCH


@dataclass
class Outlining:
    """See Note [Glue]."""

    nests: set[Op] = field(default_factory=set)
    serial: set[Op] = field(default_factory=set)  # those of them that get the light passes
    glue: set[str] = field(default_factory=set)


def plan_outlining(program: Program, is_callee: bool = False) -> Outlining:
    plan = Outlining()
    loops = (op for op in program.walk() if op.regions and op.code is not ops.IF)
    in_loops = (name for loop in loops for name in named_functions(loop.regions[0]))
    repeated = reachable_functions(program, *in_loops, *[program.entry] * is_callee)
    for name, body in program.functions.items():
        if body.size <= LEFT_WHOLE:
            continue
        survey = _Survey(_WORK_PER_CALL_IF_HUGE if body.size > _HUGE else _WORK_PER_CALL)
        is_light = survey.is_light(*survey.weigh(body)) or name not in (
            *repeated,
            *named_functions(body),
        )
        if is_light and survey.loops_are_light:
            plan.glue.add(name)
        if name in plan.glue or body.size > LARGEST_NEST:
            plan.nests.update(survey.nests)
    if sum(body.size for body in program.functions.values()) > LARGE_PROGRAM:
        plan.serial.update(filter(_is_serial, plan.nests))
    return plan


def _is_serial(nest: Op) -> bool:
    """Whether each innermost loop has an unknown count, and a trip that needs the one before."""
    loops = (op for op in (nest, *nest.regions[0].walk()) if op.code in ops.LOOPS)
    innermost = (loop for loop in loops if loop.regions[0].codes.isdisjoint(ops.LOOPS))
    return all(not isinstance(loop.args[0], Const) and _has_recurrence(loop) for loop in innermost)


def _has_recurrence(loop: Op) -> bool:
    """Whether a float that it carries is made from its own last value, and is no reduction."""
    sources: dict[Value, list[Value]] = {}
    for op in loop.regions[0].walk():
        for k, result in enumerate(op.results):
            sources[result] = [*op.args, *(arm.yields[k] for arm in op.regions)]
    reduced = reductions(loop)
    return any(
        each.param in reach([each.next], sources)
        for each in ops.carried(loop)
        if each.param.type in (F32, F64) and each.param not in reduced
    )


class _Survey:
    """Finds a function's nests, and weighs the code around them."""

    def __init__(self, work_per_call: int) -> None:
        self.work_per_call = work_per_call
        self.nests: list[Op] = []
        self.loops_are_light = True

    def weigh(self, region: Region) -> tuple[int, int]:
        """A region's ops of arithmetic or memory, and its calls."""
        work = calls = 0
        for op in region.ops:
            if is_nest := _is_nest(op):
                self.nests.append(op)
            if is_nest or op.code.is_call or op.code in _CALLS:
                calls += 1
                continue
            work += op.code in ops.ACCESSES or (op.code.elementwise and is_float(op.result.type))
            for own_work, own_calls in map(self.weigh, op.regions):
                self.loops_are_light &= op.code is ops.IF or self.is_light(own_work, own_calls)
                work, calls = work + own_work, calls + own_calls
        return work, calls

    def is_light(self, work: int, calls: int) -> bool:
        return work <= self.work_per_call * calls


def _is_nest(op: Op) -> bool:
    if op.code not in ops.LOOPS or any(is_reference(each.type) for each in op.results):
        return False
    body = op.regions[0]
    return body.size <= LARGEST_NEST and not any(c.is_call or c is ops.LAUNCH for c in body.codes)


def split_huge_regions(program: Program, largest: int = LARGEST_REGION) -> Program:
    functions = dict(program.functions)
    for name, body in program.functions.items():
        if body.size > largest:
            functions[name] = _Splitter(name, functions, largest).function(body)
    return replace(program, functions=functions)


def _size(op: Op) -> int:
    return 1 + sum(region.size for region in op.regions)


class _Splitter(Rewriter):
    """Scalars pass between the pieces through memory: there can be thousands of them."""

    def __init__(self, name: str, functions: dict[str, Region], largest: int):
        super().__init__()
        self.name = name
        self.functions = functions
        self.largest = largest
        self.spilled: dict[Value, tuple[Value, int]] = {}  # to an array, at an index

    def __getitem__(self, old: Value) -> Value:
        if old in self.spilled:
            array, index = self.spilled[old]
            return self.b.load(array, [index])
        return super().__getitem__(old)

    def inline(self, region: Region, args: Sequence[Value] = ()) -> list[Value]:
        if region.size <= self.largest:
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
        return any(region.size > self.largest for region in run.ops[0].regions)

    def _runs(self, region: Region) -> Iterator[Region]:
        run: list[Op] = []
        size = 0
        for op in region.ops:
            if run and size + _size(op) > self.largest // 4:
                yield Region((), tuple(run), ())
                run, size = [], 0
            run.append(op)
            size += _size(op)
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
