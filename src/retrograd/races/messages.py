"""The wording of race errors and of warnings about serial loops."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from retrograd.analysis.dependence.accesses import READ, STORE, Access
from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.analysis.integers.symbols import Symbol
from retrograd.analysis.nesting import is_outside
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Value
from retrograd.language.errors import RaceError, SerialLoopWarning, located
from retrograd.language.position import Position

_PROMISE = (
    "if no two iterations conflict, write prange(..., independent=True); if some do, use range"
)
_ONE_OPERATOR = "one operator (+=, *=, min or max) and do not otherwise read it in the loop"

RUN_TIME_FAILURE = (
    "this prange loop ran serially: its arrays overlap in memory, or an index of it is negative"
)
NARROWED_EACH_TIME = "an element is converted to another type and back at each update"
ROUNDED_IN_ORDER = "its sums must be rounded in the order written"


def restarted_by_nan(name: str) -> str:
    return f"a NaN restarts `x = {name}(v, x)`, so its order matters; `x = {name}(x, v)` skips NaNs"


@dataclass(frozen=True, slots=True)
class SerialReason:
    """Why a loop is not known to be free of races."""

    reason: str
    positions: tuple[Position, ...]
    hint: str = _PROMISE
    warns: bool = True  # False if the loop is free of races, yet must keep its order

    def warning(self, loop: Op) -> SerialLoopWarning:
        message = f"this {_name(loop)} loop runs serially: {self.reason}"
        hint = self.hint.replace("prange", _name(loop))
        return SerialLoopWarning(located(message, loop.at, *self.positions, hint=hint))


@dataclass(frozen=True, slots=True)
class Touch:
    """One side of a conflict."""

    verb: str
    at: Position
    indices: tuple[Symbol, ...] | None  # None for a variable or a field
    access: Access | None = None


def touch(access: Access) -> Touch:
    verb = {READ: "reads", STORE: "writes"}.get(access.kind, "updates")
    return Touch(verb, access.op.at, access.indices if access.field is None else None, access)


def touch_scalar(value: Value, loop: Op) -> Touch:
    return Touch(
        "assigns", value.op.at if value.op and not is_outside(value, loop) else loop.at, None
    )


def reason_about(a: Access, b: Access) -> SerialReason:
    reason = "whether its iterations conflict depends on array contents or could not be decided"
    return SerialReason(reason, (a.op.at, b.op.at))


def scalar_reason(positions: Sequence[Position]) -> SerialReason:
    reason = "it assigns a variable that other iterations, or the code after it, may read"
    return SerialReason(
        reason, tuple(positions), f"update the variable with {_ONE_OPERATOR}, or use range"
    )


def race_error(loop: Op, *sides: tuple[int, Touch, Sequence[int]]) -> RaceError:
    """The error for a race.

    Each side is an iteration, what it does, and the indices that it does it at.
    """
    (first, a, _), (second, b, _) = sides
    _, writer, indices = next(side for side in sides if side[1].verb != "reads")
    if _is_generator(writer, loop):
        return RaceError(
            f"iterations {first} and {second} of a {_name(loop)} loop draw from one generator",
            loop.at,
            writer.at,
            hint="make one in each iteration: rng = np.random.default_rng([seed, i])",
        )
    thing = _describe(writer, indices)
    if a.verb == b.verb:
        clash = f"both {a.verb.removesuffix('s')} {thing}"
    else:
        clash = f"conflict: iteration {first} {a.verb} {thing}, which iteration {second} {b.verb}"
    if writer.indices is not None and "reads" in (a.verb, b.verb):
        hint = "write the results to a second array, or use range"
    else:
        hint = f"give each iteration its own element, or update this one with {_ONE_OPERATOR}"
    message = f"iterations {first} and {second} of a {_name(loop)} loop {clash}"
    return RaceError(message, loop.at, a.at, b.at, hint=hint)


def _is_generator(writer: Touch, loop: Op) -> bool:
    """Whether the memory that it writes is a state that the loop draws from."""
    routines = (op for op in loop.regions[0].walk() if op.code is ops.FOREIGN)
    states = [op.args[1] for op in routines if op.attr.name.startswith(f"{ops.NATIVE}random")]
    return writer.access is not None and writer.access.op.args[0] in states


def _name(loop: Op) -> str:
    return str(loop.attr.role or "prange")


def _describe(writer: Touch, indices: Sequence[int]) -> str:
    target = _target(writer.at)
    if writer.access is None:
        return f"`{target.id}`" if isinstance(target, ast.Name) else "one variable"
    if writer.indices is None:
        return ast.unparse(target) if isinstance(target, ast.Attribute) else "one field"
    element = f"[{', '.join(map(str, indices))}]"
    if isinstance(target, ast.Subscript) and _is_plain(writer.access, target):
        return ast.unparse(target.value) + element
    return f"element {element} of one array"


def _target(at: Position) -> ast.expr | None:
    """What the statement on this line assigns, if it is a simple assignment."""
    try:
        statements = ast.parse(at.text).body
    except SyntaxError:
        return None
    match statements:
        case [ast.Assign(targets=[target]) | ast.AugAssign(target=target)]:
            return target
    return None


def _is_plain(access: Access, target: ast.Subscript) -> bool:
    """Whether the source names the whole array, not a view whose elements are numbered afresh."""
    subscripts = target.slice.elts if isinstance(target.slice, ast.Tuple) else [target.slice]
    if not access.direct or len(subscripts) != len(access.indices):
        return False
    frame = access.frame
    passed = (guard.op for guard in frame.dominators.guards_at(access.op))
    checked = {
        (op.args[0], frame.symbol(op.args[1])) for op in passed if op.code is ops.CHECK_INDEX
    }
    extents = [frame.extent(access.location.reference, axis) for axis in range(len(subscripts))]
    return all(
        (_as_written(index, extent, frame), extent) in checked
        for index, extent in zip(ops.indices(access.op), extents, strict=True)
    )


def _as_written(index: Value, extent: Symbol, frame: FunctionFacts) -> Value:
    """An index before it was wrapped. A negative constant has been added to its extent."""
    op = index.op
    if op is not None and op.code is ops.ADD and frame.symbol(op.args[0]) is extent:
        return op.args[1]
    return op.args[0] if op is not None and op.code is ops.WRAP else index
