"""Expands the derivatives that compiled code asks for, innermost first.

    y, dx = gradient(x, seed; f)   ->   y, dx = call(x, seed; f.gradient)

Each becomes a call to ordinary IR before the next is taken, so no two levels can confuse their
perturbations.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeAlias

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.flow import alone
from retrograd.autodiff.lanes import pack_lanes, unpack_lanes
from retrograd.autodiff.muting import muted
from retrograd.autodiff.reverse.driver import UNLIMITED, Taping
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value, const, types_of, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, element_of
from retrograd.language.errors import CompileError

DEEPEST = 12  # expansions within expansions, which only rules cause
_OVERLAP = "the derivative is ambiguous: two of its arguments overlap, and one is written"


@dataclass(frozen=True, slots=True)
class Step:
    """One derivative: of the entry's results at `outputs`, by its parameters at `wrt`."""

    reverse: bool
    wrt: tuple[int, ...]
    outputs: tuple[int, ...]
    lanes: int = 1
    taping: Taping = UNLIMITED
    marks: bool = False  # a forward step carries these in place of tangents


@dataclass(frozen=True, slots=True)
class Freedom:
    """What the derivatives still to be taken of some code allow of those that it asks for.

    Lanes cannot be differentiated again, and an outer gradient tapes all that an inner one does.
    """

    lanes: bool = False
    taping: Taping = UNLIMITED

    def beneath(self, reverse: bool) -> "Freedom":
        return Freedom(False, UNLIMITED if reverse else self.taping)


# Gives the derivative, and the parameters that it takes shadows of.
Differentiate: TypeAlias = Callable[[Program, Step], tuple[Program, Sequence[int]]]


def expand_derivatives(
    program: Program, differentiate: Differentiate, freedom: Freedom, depth: int
) -> Program:
    while requests := list(_requests(program, program.entry)):
        ready = (op for op in requests if not any(_requests(program, op.attr.name)))
        if (request := next(ready, None)) is None or depth > DEEPEST:
            raise CompileError(
                "a function, or its rule, cannot ask for its own derivative",
                requests[0].at,
                hint="move the part to differentiate into a function of its own",
            )
        own = freedom
        for outer in (op for op in requests if op.attr.wrt):
            if any(_are_alike(op, request) for op in _requests(program, outer.attr.name)):
                own = own.beneath(outer.code is ops.GRADIENT)
        program = _expand(program, request, differentiate, own)
    return program


def adopt(functions: dict[str, Region], other: Program, label: str) -> str:
    """Add another program's functions under new names. Gives that of its entry."""
    suffix = f".{label}{len(functions)}"
    while any(name.endswith(suffix) for name in functions):
        suffix += "_"
    for name, body in other.functions.items():
        functions[name + suffix] = _Renamer(suffix).function(body)
    return other.entry + suffix


def _requests(program: Program, root: str) -> Iterator[Op]:
    """The derivative ops in code that runs. A rule does not, until a derivative calls it."""
    names = [root]
    for name in names:
        for op in program.functions[name].walk():
            if op.code in (ops.GRADIENT, ops.TANGENT):
                yield op
            names += (f for f in ops.callees(op)[:1] if f not in names)


def _are_alike(one: Op, other: Op) -> bool:
    """Whether two ops ask for the same derivative."""
    return one.code is other.code and replace(one.attr, dry_run=other.attr.dry_run) == other.attr


def _expand(
    program: Program, request: Op, differentiate: Differentiate, freedom: Freedom
) -> Program:
    attr, functions = request.attr, dict(program.functions)
    inner, lanes = alone(program, attr.name), max(attr.lanes * freedom.lanes, 1)
    step = Step(request.code is ops.GRADIENT, attr.wrt, attr.outputs, lanes, freedom.taping)
    derived, shadowed = differentiate(inner, step) if attr.wrt or attr.outputs else (inner, ())
    name = attr.name if derived is inner else adopt(functions, derived, request.code.name)
    expander = _Expander(request, step, inner, shadowed, name, derived.main)
    return replace(program, functions={**functions, **program.map(expander.function).functions})


class _Renamer(Rewriter):
    def __init__(self, suffix: str) -> None:
        super().__init__()
        self.suffix = suffix

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not ops.callees(op):
            return self.copy(op)
        attr = ops.with_callees(op, lambda name: name + self.suffix)
        return self.b.emit_all(op.code, *self.each(op.args), attr=attr)


class _Expander(Rewriter):
    """Replaces every op that asks for the same derivative as `request`."""

    def __init__(
        self,
        request: Op,
        step: Step,
        inner: Program,
        shadowed: Sequence[int],
        name: str,
        derived: Region,
    ) -> None:
        super().__init__()
        self.request, self.step = request, step
        self.program, self.inner, self.written = inner, inner.main, Aliases(inner).written_params()
        self.shadowed, self.name, self.derived = shadowed, name, derived

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not _are_alike(op, self.request):
            return self.copy(op)
        b, args, own = self.b, self.each(op.args), len(self.inner.yields)
        primals, given = args[: len(self.inner.params)], args[len(self.inner.params) :]
        arrays = [k for k, primal in enumerate(primals) if isinstance(primal.type, Array)]
        for j, k in combinations(arrays, 2):
            if j in self.written or k in self.written:
                apart = b.emit(ops.NOT, b.emit(ops.OVERLAPS, primals[j], primals[k]))
                b.check(apart, ValueError, _OVERLAP)
        if not op.attr.lanes:
            return self._call(op, primals, given)
        count = b.dim(given[0], 0)
        if op.attr.lanes == 1 or self.step.lanes > 1:
            results = self._call(op, primals, self._incoming(given, const(0)))
            stacks = [self._stack_for(each, count) for each in results[own:]]
            for stack, found in zip(stacks, results[own:], strict=True):
                unpack_lanes(b, stack, found, const(0))
            return [*results[:own], *stacks]
        return self._one_by_one(op, primals, given, count)

    def _one_by_one(
        self, op: Op, primals: Sequence[Value], given: Sequence[Value], count: Value
    ) -> list[Value]:
        """The first sweep makes the stacks, since only it can tell the shapes of the results."""
        b, own = self.b, len(self.inner.yields)

        def trip(k: Value, *carried: Value) -> list[Value]:
            results = self._call(op, primals, self._incoming(given, k))

            def new_stacks() -> list[Value]:
                made = (self._stack_for(each, count) for each in results[own:])
                return list(map(b.coerce, made, types_of(carried)))

            stacks = b.if_else(b.emit(ops.EQ, k, 0), new_stacks, lambda: carried)
            for stack, found in zip(stacks, results[own:], strict=True):
                unpack_lanes(b, stack, found, k)
            return list(stacks)

        stacks = b.for_loop(count, [zero(each.type) for each in op.results[own:]], trip)
        return [*(zero(each.type) for each in op.results[:own]), *stacks]

    def _incoming(self, stacks: Sequence[Value], first: Value) -> list[Value]:
        places = self.step.outputs if self.step.reverse else self.step.wrt
        likes = self.inner.yields if self.step.reverse else self.inner.params
        return [
            pack_lanes(self.b, stack, first, self.step.lanes, isinstance(likes[k].type, Array))
            for stack, k in zip(stacks, places, strict=True)
        ]

    def _stack_for(self, found: Value, count: Value) -> Value:
        return self.b.alloc(element_of(found.type).with_lanes(1), [count, *self.b.shape(found)])

    def _call(self, op: Op, args: Sequence[Value], given: Sequence[Value]) -> Sequence[Value]:
        b, step = self.b, self.step
        is_copied = self.written if op.attr.dry_run else ()
        primals = [b.copy(arg) if k in is_copied else arg for k, arg in enumerate(args)]
        tangents = {} if step.reverse else dict(zip(step.wrt, given, strict=True))
        shadows = [tangents.get(k) or b.zeros_like(primals[k], step.lanes) for k in self.shadowed]
        operands = (*primals, *shadows, *(given if step.reverse else ()))
        passed = list(map(b.coerce, operands, types_of(self.derived.params)))
        with muted(b, self.program, self.program.entry) if op.attr.dry_run else nullcontext():
            return b.call(self.name, passed, types_of(self.derived.yields))
