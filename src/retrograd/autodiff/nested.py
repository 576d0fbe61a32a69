"""Expands the derivatives that compiled code asks for, innermost first.

Each becomes a call to ordinary IR before the next is taken, so no two levels can confuse their
perturbations.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.flow import reachable_functions
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value, types_of
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array
from retrograd.language.errors import CompileError

# (program, reverse, wrt, outputs) -> the derivative, and the parameters that it takes shadows of
Differentiate = Callable[
    [Program, bool, Sequence[int], Sequence[int]], tuple[Program, Sequence[int]]
]

DEEPEST = 12  # expansions within expansions, which only rules cause
_OVERLAP = "the derivative is ambiguous: two of its arguments overlap, and one is written"


def expand_derivatives(program: Program, differentiate: Differentiate, depth: int) -> Program:
    while requests := list(_requests(program, program.entry)):
        ready = (op for op in requests if not any(_requests(program, op.attr.name)))
        if (request := next(ready, None)) is None or depth > DEEPEST:
            raise CompileError(
                "a function, or its rule, cannot ask for its own derivative",
                requests[0].at,
                hint="move the part to differentiate into a function of its own",
            )
        program = _expand(program, request, differentiate)
    return program


def alone(program: Program, name: str) -> Program:
    """A function and all that it names, as a program of its own."""
    return Program({f: program.functions[f] for f in reachable_functions(program, name)}, name)


def adopt(functions: dict[str, Region], other: Program, label: str) -> str:
    """Add another program's functions under new names. Gives that of its entry."""
    suffix = f".{label}{len(functions)}"
    while any(name.endswith(suffix) for name in functions):
        suffix += "_"
    for name, body in other.functions.items():
        functions[name + suffix] = _Renamer(suffix).function(body)
    return other.entry + suffix


def _requests(program: Program, root: str) -> Iterator[Op]:
    """Those in code that runs. A rule does not, until a derivative has chosen it."""
    names = [root]
    for name in names:
        for op in program.functions[name].walk():
            if op.code in (ops.GRADIENT, ops.TANGENT):
                yield op
            unchosen = op.code is ops.CUSTOM and not op.attr.chosen
            names += (f for f in ops.callees(op)[: 1 if unchosen else None] if f not in names)


def _expand(program: Program, request: Op, differentiate: Differentiate) -> Program:
    attr, functions = request.attr, dict(program.functions)
    inner = alone(program, attr.name)
    derived, shadowed = inner, tuple[int, ...]()
    if attr.wrt or attr.outputs:
        derived, found = differentiate(inner, request.code is ops.GRADIENT, attr.wrt, attr.outputs)
        shadowed = tuple(found)
    name = attr.name if derived is inner else adopt(functions, derived, request.code.name)
    expander = _Expander(request, inner, shadowed, name, derived.main)
    return replace(program, functions={**functions, **program.map(expander.function).functions})


class _Renamer(Rewriter):
    def __init__(self, suffix: str) -> None:
        super().__init__()
        self.suffix = suffix

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not ops.callees(op):
            return self.copy(op)
        names = {field: getattr(op.attr, field, "") for field in ("name", "rule", "jvp", "vjp")}
        attr = replace(op.attr, **{field: n + self.suffix for field, n in names.items() if n})
        return self.b.emit_all(op.code, *self.each(op.args), attr=attr)


class _Expander(Rewriter):
    """Replaces every op that asks for the same derivative as `request`."""

    def __init__(
        self, request: Op, inner: Program, shadowed: Sequence[int], name: str, derived: Region
    ) -> None:
        super().__init__()
        self.request = request
        self.count = len(inner.main.params)
        self.written = Aliases(inner).written_params()
        self.shadowed = shadowed
        self.name = name
        self.derived = derived

    def rewrite(self, op: Op) -> Sequence[Value]:
        wanted = self.request.attr
        if op.code is not self.request.code or replace(op.attr, dry_run=wanted.dry_run) != wanted:
            return self.copy(op)
        b, args = self.b, self.each(op.args)
        primals, given = args[: self.count], args[self.count :]
        arrays = [k for k, primal in enumerate(primals) if isinstance(primal.type, Array)]
        for j, k in combinations(arrays, 2):
            if j in self.written or k in self.written:
                apart = b.emit(ops.NOT, b.emit(ops.OVERLAPS, primals[j], primals[k]))
                b.check(apart, ValueError, _OVERLAP)
        for k in self.written if op.attr.dry_run else ():
            primals[k] = b.copy(primals[k])
        reverse = op.code is ops.GRADIENT
        tangents: Mapping[int, Value] = {} if reverse else dict(zip(wanted.wrt, given, strict=True))
        shadows = [tangents.get(k) or self.zeros_like(primals[k]) for k in self.shadowed]
        operands = (*primals, *shadows, *(given if reverse else ()))
        passed = list(map(b.coerce, operands, types_of(self.derived.params)))
        return b.call(self.name, passed, types_of(self.derived.yields))

    def zeros_like(self, array: Value) -> Value:
        return self.b.alloc(ops.array_type(array).element, self.b.shape(array), zeroed=True)
