"""Makes one IR function for each Python function and signature.

A signature includes the values of constant flags. It includes those of constant integers only where
the function needs them, as it does an axis, so `f(x, 0)` and `f(x, 1)` mostly share their code.
"""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import cast

from retrograd.frontend.core.branches import RAISED, RESULT, CatchingBuilder, Flow, Way, divert
from retrograd.frontend.core.conversions import widen
from retrograd.frontend.core.frame import Catching, Frame, IrFunction, PathEnds
from retrograd.frontend.core.globals import captured_value
from retrograd.frontend.core.session import Session
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Number,
    Object,
    assemble,
    has_sort,
    ir_values,
    kind_of,
    pinned_kind,
)
from retrograd.frontend.objects.closures import received
from retrograd.frontend.python.syntax.statements import run_function
from retrograd.frontend.source.scopes import Scope
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Region, Value
from retrograd.ir.types import BOOL, I64, is_float
from retrograd.language.errors import CompileError
from retrograd.language.position import Position
from retrograd.library.python import containers
from retrograd.trees.kinds import (
    NONE,
    NOTHING,
    UNBOUND,
    ArrayKind,
    Kind,
    NumberKind,
    alternatives,
    ir_types,
)
from retrograd.trees.sorts import Sort

_MOST_OPEN_SIGNATURES = 16  # of one function, which only a recursion that changes types reaches


@dataclass(slots=True)
class _Callee:
    """One IR function. While `body` is None, the rest is a guess for recursive calls."""

    name: str
    scope: Scope | None  # None for a function that the front end makes up
    result: Kind | None = None  # None if it never returns
    captures: list[int] = field(default_factory=list)  # the captured values that it is passed
    body: Region | None = None
    recursive: bool = False
    levels: int = 0  # of its deepest code, counting through its callees
    description: object = None  # what its maker wants to recall


class FunctionTable:
    """The IR functions of one attempt at translation."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._callees: dict[Hashable, _Callee] = {}
        self._promised: dict[tuple[Closure, tuple[Kind, ...]], tuple[str, Frame]] = {}
        self._needs_integers: set[Hashable] = set()

    def needed_by(self, entry: Region) -> dict[str, Region]:
        """The functions that `entry` needs. Others are left from guesses that were too narrow."""
        promised = self._keep_promises()
        bodies = {each.name: each.body for each in self._callees.values() if each.body}
        bodies |= promised
        needed, pending = set[str](), [entry]
        while pending:
            called = {name for op in pending.pop().walk() for name in ops.callees(op)} - needed
            needed |= called
            pending += [bodies[name] for name in called]
        return {name: body for name, body in bodies.items() if name in needed}

    def executed_by(self, code: Region) -> list[Region]:
        """The finished functions that this code runs, rules apart."""
        bodies = {each.name: each.body for each in self._callees.values() if each.body}
        found = [code]
        for body in found:
            names = dict.fromkeys(name for op in body.walk() for name in ops.callees(op)[:1])
            found += [bodies.pop(name) for name in names if name in bodies]
        return found[1:]

    def new_name(self, stem: str) -> str:
        """For the function that is to be added next."""
        return f"{re.sub(r'[^A-Za-z0-9_]', '_', stem)}.{len(self._callees)}"

    def define(
        self, name: str, body: Region, key: Hashable = None, description: object = None
    ) -> None:
        """Add a function that has no source."""
        made = _Callee(name, None, body=body, description=description)
        # In a recursion, an inner call may have made its own function for the same key.
        self._callees[name if key is None or key in self._callees else key] = made

    def recall(self, key: Hashable) -> object:
        return known.description if (known := self._callees.get(key)) else None

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Translation can go on after a refusal in here, which leaves nothing half done."""
        size, depth = len(self._callees), len(self.session.callers)
        try:
            yield
        except CompileError:
            while len(self._callees) > size:
                self._callees.popitem()
            del self.session.callers[depth:]
            raise

    @contextmanager
    def attempting_rule(self, rule: Hashable) -> Iterator[None]:
        self.session.open_rules.append(rule)
        try:
            with self.tentatively():
                yield
        finally:
            self.session.open_rules.pop()

    def call(self, caller: Frame, closure: Closure, values: list[Object]) -> Object:
        """Emit a call. `values` are what the closure captured, then its arguments."""
        catching = caller.unit.caught()
        callee, kinds = self._fitting(caller, closure, values, catching)
        self.session.limits.reach(len(caller.b.blocks) + callee.levels)
        hidden = [captured_value(caller, number) for number in callee.captures]
        args = [v for pair in zip(values, kinds, strict=True) for v in widen(caller, *pair)]
        args += [each for value in hidden for each in ir_values(value)]
        types = ir_types(callee.result) if callee.result else ()
        results = caller.b.call(callee.name, args, types)
        if callee.result is None:
            raise PathEnds
        yields = callee.body.yields if callee.body else results
        known = (y if _is_exact_constant(y) else r for y, r in zip(yields, results, strict=True))
        return _delivered(caller, assemble(callee.result, known))

    def _fitting(
        self, caller: Frame, closure: Closure, values: list[Object], catching: Catching
    ) -> tuple[_Callee, tuple[Kind, ...]]:
        """The function to call, and the kinds of its parameters."""
        flags = tuple(pinned_kind(value, (bool,)) for value in values)
        exact = tuple(map(pinned_kind, values))
        is_open = any(s.scope is closure.scope and not s.body for s in self._callees.values())
        if exact == flags or is_open:
            return self._specialise(caller, closure, flags, catching), flags
        if closure.scope.name != "__init__" and (closure, flags) not in self._needs_integers:
            with suppress(CompileError), self.tentatively():
                general = self._specialise(caller, closure, flags, catching)
                if len(alternatives(general.result or NONE)) == 1:
                    return general, flags
            self._needs_integers.add((closure, flags))
        return self._specialise(caller, closure, exact, catching), exact

    def function_for(
        self, caller: Frame, closure: Closure, kinds: tuple[Kind, ...]
    ) -> tuple[str, Kind | None]:
        """The name and result of a function that captures nothing."""
        made = self._specialise(caller, closure, kinds)
        assert not made.captures
        return made.name, made.result

    def promise(self, caller: Frame, closure: Closure, kinds: tuple[Kind, ...]) -> str:
        """Name a function now and translate it last, so that rules which call rules never nest."""
        name = f"promised.{len(self._promised)}"
        return self._promised.setdefault((closure, kinds), (name, caller))[0]

    def _keep_promises(self) -> dict[str, Region]:
        bodies: dict[str, Region] = {}
        while len(bodies) < len(self._promised):
            key, (name, caller) = list(self._promised.items())[len(bodies)]
            body = self._specialise(caller, *key).body
            assert body is not None
            bodies[name] = body
        return bodies

    def inline(
        self,
        caller: Frame,
        closure: Closure,
        values: list[Object],
        in_library: bool,
        fusing: bool = False,
    ) -> Object:
        """Translate a call in place, so that constant arguments stay constants."""
        at = caller.b.at
        frame = self.frame_for(caller, closure, values)
        frame.in_library = in_library
        frame.fusing_depth = len(caller.b.blocks) if fusing else 0
        result = _outcome(run_function(frame))
        caller.b.at = at
        if result is None:
            raise PathEnds
        return _delivered(caller, result)

    def frame_for(self, caller: Frame, closure: Closure, values: list[Object]) -> Frame:
        """The frame of a call that is translated in place."""
        frame = self._frame(caller.unit, closure, values)
        frame.context, frame.parallel = caller.site, caller.parallel
        return frame

    def _specialise(
        self, caller: Frame, closure: Closure, kinds: tuple[Kind, ...], catching: Catching = ()
    ) -> _Callee:
        table, key = self._callees, cast(Hashable, (closure, kinds, catching))
        if (known := table.get(key)) is not None:
            known.recursive |= known.body is None
            return known
        scope = closure.scope
        if sum(s.scope is scope and not s.body for s in table.values()) >= _MOST_OPEN_SIGNATURES:
            raise caller.refusal(
                f"`{scope.name}` calls itself with ever new types",
                "pass an array and a position, rather than a tuple or function that grows",
            )
        made = table[key] = _Callee(self.new_name(scope.name), scope)
        size = len(table)
        self.session.callers.append(caller.b.at)
        self.session.limits.add_statements(scope.statements)
        while True:
            guess = made.result, made.captures
            with self.session.limits.in_callee(len(caller.b.blocks)):
                body = self._trace(made, closure, kinds, catching)
                levels = self.session.limits.deepest
            if not made.recursive or guess == (made.result, made.captures):
                break
            while len(table) > size:  # they were translated under a wrong guess
                table.popitem()
        self.session.callers.pop()
        made.body, made.levels = body, levels
        return made

    def _trace(
        self, made: _Callee, closure: Closure, kinds: tuple[Kind, ...], catching: Catching
    ) -> Region:
        scope = closure.scope
        types = [type for kind in kinds for type in ir_types(kind)]
        b = CatchingBuilder(types, Position(scope.file, scope.node.lineno))
        b.unit = unit = IrFunction(b, (closure, kinds), catching=catching)
        params = iter(b.params)
        frame = self._frame(unit, closure, [assemble(kind, params) for kind in kinds])
        frame.context = "".join(map(_rough_kind, kinds))
        frame.in_library = str(closure.outermost.__module__).startswith(containers.__name__)
        for number in made.captures:
            captured_value(frame, number)
        if (result := _outcome(run_function(frame), always=bool(catching))) is not None:
            made.result = frame.join(made.result or kind_of(result), kind_of(result))
        made.captures = list(unit.captures)
        body = b.finish(widen(frame, result, made.result) if made.result else ())
        hidden = [each for value in unit.captures.values() for each in ir_values(value)]
        return Region((*body.params, *hidden), body.ops, body.yields)

    def _frame(self, unit: IrFunction, closure: Closure, values: list[Object]) -> Frame:
        scope, split = closure.scope, len(closure.names)
        variables: dict[str, Object] = dict.fromkeys(sorted(scope.locals), UNBOUND)
        variables.update(zip((p.name for p in scope.parameters), values[split:], strict=True))
        enclosing = dict(zip(closure.names, values, strict=False))
        return Frame(
            self.session,
            self,
            unit,
            scope,
            closure.outermost,
            variables,
            enclosing,
            closure.unsettled,
            numba=closure.numba,
        )


@dataclass(frozen=True)
class _Outcome(Sort):
    """The sort of what a call gives inside a `try`: whether it returned, or else, and what."""


def _outcome(flow: Flow, always: bool = False) -> Object | None:
    """What a function's body gives its caller. None if it never comes back."""
    if not flow.ways or not (always or Way.RAISE in flow.ways):
        return flow.variables.get(RESULT) if flow.ways else None
    parts = (flow.variables.get(name, NOTHING) for name in (RAISED, RESULT))
    return Compound(_Outcome(), (Number(flow.ways.get(Way.RETURN, FALSE)), *parts))


def _delivered(caller: Frame, result: Object) -> Object:
    if has_sort(result, _Outcome):
        returned, exception, result = result.items
        if exception != NOTHING:
            divert(caller.unit, FALSE if result == NOTHING else ir_values(returned)[0], exception)
    return received(caller, result)


def _is_exact_constant(value: Value) -> bool:
    return isinstance(value, Const) and value.type in (BOOL, I64)


def _rough_kind(kind: Kind) -> str:
    """The little of a kind that no later attempt at translation can change."""
    if isinstance(kind, ArrayKind):
        return f"{kind.type.element}:{kind.type.rank},"
    return "f," if isinstance(kind, NumberKind) and is_float(kind.type) else ","
