"""Makes one IR function for each Python function and signature."""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

from retrograd.frontend.closures import Closure, received
from retrograd.frontend.conversions import widen
from retrograd.frontend.environment import Environment, captured_value
from retrograd.frontend.frame import Frame, Unit, Unreachable
from retrograd.frontend.kinds import UNBOUND, Kind, ir_types
from retrograd.frontend.limits import Gauge
from retrograd.frontend.records import Layouts
from retrograd.frontend.reshapes import Reshapes
from retrograd.frontend.scopes import Scope
from retrograd.frontend.source import file_of, find_definition
from retrograd.frontend.statements import run_function
from retrograd.frontend.values import Object, assemble, ir_values, kind_of
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Region
from retrograd.language.errors import CompileError
from retrograd.language.position import NOWHERE, Position

_MOST_OPEN_SIGNATURES = 16  # of one function, which only a recursion that changes types reaches
_CALLERS_SHOWN = 2


@dataclass(slots=True)
class _Specialisation:
    """One IR function. While `body` is None, the rest is a guess for recursive calls."""

    name: str
    scope: Scope | None  # None for a function that the front end makes up
    result: Kind | None = None  # None if it never returns
    captures: list[int] = field(default_factory=list)  # the captured values that it is passed
    body: Region | None = None
    recursive: bool = False
    levels: int = 0  # of its deepest code, counting through its callees
    description: object = None  # what its maker wants to recall


class Translator:
    """What the frames of one translation share."""

    def __init__(self, strict_float: bool, check_bounds: bool) -> None:
        self.strict_float = strict_float
        self.check_bounds = check_bounds
        self.trusting = False  # in library code whose variable indices are known to be in range
        self.layouts = Layouts()
        self._scopes: dict[tuple[CodeType, str], Scope] = {}
        self.start_again()

    def start_again(self) -> None:
        """Forget all but the layouts. See Note [Record layouts]."""
        self.environment = Environment()
        self._specialisations: dict[Hashable, _Specialisation] = {}
        self._callers: list[Position] = []
        self._promised: dict[tuple[Closure, tuple[Kind, ...]], tuple[str, Frame]] = {}
        self.reshapes = Reshapes()
        self.gauge = Gauge()
        self.at = NOWHERE  # the line last entered
        self.open_rules: list[Any] = []  # the custom rules being translated, outermost first

    def enter(self, b: Builder) -> None:
        """Note where a statement or an expression is about to be emitted."""
        self.at = b.at
        self.gauge.reach(len(b.blocks))

    def functions(self, entry: Region) -> dict[str, Region]:
        """Those that `entry` needs. Others are left over from guesses that were too narrow."""
        promised = self._keep_promises()
        bodies = {each.name: each.body for each in self._specialisations.values() if each.body}
        bodies |= promised
        needed, pending = set[str](), [entry]
        while pending:
            called = {name for op in pending.pop().walk() for name in ops.callees(op)} - needed
            needed |= called
            pending += [bodies[name] for name in called]
        return {name: body for name, body in bodies.items() if name in needed}

    def executed_by(self, code: Region) -> list[Region]:
        """The finished functions that this code runs, rules apart."""
        bodies = {each.name: each.body for each in self._specialisations.values() if each.body}
        found = [code]
        for body in found:
            names = dict.fromkeys(name for op in body.walk() for name in ops.callees(op)[:1])
            found += [bodies.pop(name) for name in names if name in bodies]
        return found[1:]

    def new_name(self, stem: str) -> str:
        """For the function that is to be added next."""
        return f"{re.sub(r'[^A-Za-z0-9_]', '_', stem)}.{len(self._specialisations)}"

    def define(
        self, name: str, body: Region, key: Hashable = None, description: object = None
    ) -> None:
        """Add a function that has no source."""
        made = _Specialisation(name, None, body=body, description=description)
        # In a recursion, an inner call may have made its own function for the same key.
        self._specialisations[name if key is None or key in self._specialisations else key] = made

    def recall(self, key: Hashable) -> object:
        return known.description if (known := self._specialisations.get(key)) else None

    @contextmanager
    def attempting_rule(self, rule: Hashable) -> Iterator[None]:
        """Translation can go on after a refusal in here, which leaves nothing half done."""
        size, depth = len(self._specialisations), len(self._callers)
        self.open_rules.append(rule)
        try:
            yield
        except CompileError:
            while len(self._specialisations) > size:
                self._specialisations.popitem()
            del self._callers[depth:]
            raise
        finally:
            self.open_rules.pop()

    def nearest_callers(self) -> list[Position]:
        """The innermost calls that led here, and the outermost."""
        callers = list(dict.fromkeys(self._callers[:0:-1]))
        return callers[:_CALLERS_SHOWN] + callers[-1:]

    def scope_of(self, caller: Frame, function: FunctionType) -> Scope:
        key = (function.__code__, function.__code__.co_filename)
        if key not in self._scopes:
            callers = [caller.b.at] if self._callers else []
            self._scopes[key] = Scope(find_definition(function, *callers), file_of(function))
        return self._scopes[key]

    def call(self, caller: Frame, closure: Closure, values: list[Object]) -> Object:
        """Emit a call. `values` are what the closure captured, then its arguments."""
        callee = self._specialise(caller, closure, tuple(map(kind_of, values)))
        self.gauge.reach(len(caller.b.blocks) + callee.levels)
        hidden = [captured_value(caller, number) for number in callee.captures]
        args = [each for value in (*values, *hidden) for each in ir_values(value)]
        types = ir_types(callee.result) if callee.result else ()
        results = caller.b.call(callee.name, args, types)
        if callee.result is None:
            raise Unreachable
        return received(caller, assemble(callee.result, iter(results)))

    def function_for(
        self, caller: Frame, closure: Closure, kinds: tuple[Kind, ...]
    ) -> tuple[str, Kind | None]:
        """The name and result of a function that captures nothing."""
        made = self._specialise(caller, closure, kinds)
        return made.name, made.result

    def promise(self, caller: Frame, closure: Closure, kinds: tuple[Kind, ...]) -> str:
        """A name for such a function, which is translated last, so that these never nest."""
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
        frame = self._frame(caller.unit, closure, values)
        frame.in_library = in_library
        frame.fusing_depth = len(caller.b.blocks) if fusing else 0
        result = run_function(frame)
        caller.b.at = at
        if result is None:
            raise Unreachable
        return received(caller, result)

    def _specialise(
        self, caller: Frame, closure: Closure, kinds: tuple[Kind, ...]
    ) -> _Specialisation:
        table, key = self._specialisations, (closure, kinds)
        if (known := table.get(key)) is not None:
            known.recursive |= known.body is None
            return known
        scope = closure.scope
        if sum(s.scope is scope and not s.body for s in table.values()) >= _MOST_OPEN_SIGNATURES:
            raise caller.refusal(
                f"`{scope.name}` calls itself with ever new types",
                "pass an array and a position, rather than a tuple or function that grows",
            )
        made = table[key] = _Specialisation(self.new_name(scope.name), scope)
        size = len(table)
        self._callers.append(caller.b.at)
        self.gauge.add_statements(scope.statements)
        while True:
            guess = made.result, made.captures
            with self.gauge.in_callee(len(caller.b.blocks)):
                body = self._trace(made, closure, kinds)
                levels = self.gauge.deepest
            if not made.recursive or guess == (made.result, made.captures):
                break
            while len(table) > size:  # they were translated under a wrong guess
                table.popitem()
        self._callers.pop()
        made.body, made.levels = body, levels
        return made

    def _trace(self, made: _Specialisation, closure: Closure, kinds: tuple[Kind, ...]) -> Region:
        scope = closure.scope
        types = [type for kind in kinds for type in ir_types(kind)]
        b = Builder(types, Position(scope.file, scope.node.lineno))
        unit, params = Unit(b, (closure, kinds)), iter(b.params)
        frame = self._frame(unit, closure, [assemble(kind, params) for kind in kinds])
        for number in made.captures:
            captured_value(frame, number)
        if (result := run_function(frame)) is not None:
            made.result = frame.join(made.result or kind_of(result), kind_of(result))
        made.captures = list(unit.captures)
        body = b.finish(widen(frame, result, made.result) if made.result else ())
        hidden = [each for value in unit.captures.values() for each in ir_values(value)]
        return Region((*body.params, *hidden), body.ops, body.yields)

    def _frame(self, unit: Unit, closure: Closure, values: list[Object]) -> Frame:
        scope, split = closure.scope, len(closure.names)
        variables: dict[str, Object] = dict.fromkeys(sorted(scope.locals), UNBOUND)
        variables.update(zip((p.name for p in scope.parameters), values[split:], strict=True))
        enclosing = dict(zip(closure.names, values, strict=False))
        return Frame(self, unit, scope, closure.outermost, variables, enclosing, closure.unsettled)
