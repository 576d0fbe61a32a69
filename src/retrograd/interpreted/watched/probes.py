"""Has the user's code report each operation, before the tier rewrites it as ever.

    f(a * b)   ->   after(before(1, i), f(operand(1, after(before(0, i), operand(0, a) * ...))))

`i` stands for the counters of the loops around it.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from retrograd.diagnosis.source import name_of
from retrograd.interpreted import hooks
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.expressions import OPERATORS
from retrograd.interpreted.graph import plain
from retrograd.interpreted.hot import Heat
from retrograd.interpreted.loops import loop_site
from retrograd.interpreted.outlines import Body, place_of
from retrograd.interpreted.registry import replaces
from retrograd.interpreted.rewriting import definition_of, rewritten, with_room
from retrograd.interpreted.runs import is_library, running
from retrograd.language.position import Position

ALWAYS_PROBED = 100_000  # operations, before which no code is hot
_SELF = "\0probes"  # a constant that stands for the `Probes`
_RENAMED = {"truediv": "div"}
_TESTS = {ast.Lt: "lt", ast.LtE: "lt", ast.Gt: "lt", ast.GtE: "lt", ast.Eq: "eq", ast.NotEq: "eq"}


@dataclass(frozen=True, slots=True)
class Site:
    at: Position
    name: str  # of a function or an operator; or "lt", "eq", "bool" or "store"
    operands: Sequence[str]  # their text
    counters: Sequence[str]  # a format for each
    in_place: bool = False


@dataclass(slots=True, eq=False)
class Probe:
    """One execution of a site."""

    site: Site
    trips: Sequence[Any]
    caller: Probe | None
    operands: list[Any] = field(default_factory=list)

    def chain(self) -> Iterator[Probe]:
        link: Probe | None = self
        while link is not None:
            yield link
            link = link.caller


class Probes:
    """A `Watcher`. A subclass says what to make of each operation."""

    def __init__(self) -> None:
        self._sites: list[Site] = []
        self._open: list[Probe] = []
        self._entered: dict[CodeType, tuple[CodeType | None, Heat]] = {}
        self._count = 0

    def begin(self, probe: Probe) -> None:
        """Note that a probe's operands are ready, or that a call which it made has returned."""

    def observe(self, probe: Probe, result: Any) -> Any:
        """Look at a probe's result, and give what the program is to take for it."""
        raise NotImplementedError

    def heat(self) -> Heat:
        return Patient(self)

    def pending(self) -> dict[int, list[Any]]:
        return {}

    @property
    def has_seen_enough(self) -> bool:
        return self._count > ALWAYS_PROBED

    def enter(self, function: FunctionType) -> Any:
        code, run = function.__code__, running()
        if code not in self._entered:
            self._entered[code] = self._probed(function), self.heat()
        probed, heat = self._entered[code]
        if probed is None:
            return None
        own = FunctionType(
            probed, function.__globals__, None, function.__defaults__, function.__closure__
        )
        own.__kwdefaults__ = function.__kwdefaults__
        return partial(heat.call, function, own) if run and run.compiles else own

    @with_room
    def _probed(self, function: FunctionType) -> CodeType | None:
        code = function.__code__
        if is_library(code.co_filename) or (definition := definition_of(function)) is None:
            return None
        sites = _Sites(Body(code, definition), self.heat)
        probed = copy.deepcopy(definition)
        body = _Prober(code.co_filename, self._sites).generic_visit(ast.Expression(probed.body))
        probed.body = body.body  # type: ignore[attr-defined]
        return self._linked(rewritten(code, ast.fix_missing_locations(probed), hooks, sites))

    def _linked(self, code: CodeType) -> CodeType:
        def link(each: Any) -> Any:
            if isinstance(each, CodeType):
                return self._linked(each)
            return self if type(each) is str and each == _SELF else each

        return code.replace(co_consts=tuple(map(link, code.co_consts)))

    # What the probed code calls

    def before(self, site: int, *trips: Any) -> int:
        caller = self._open[-1] if self._open else None
        if caller and len(caller.operands) < len(caller.site.operands):
            caller = caller.caller  # this is only one of its operands
        self._open.append(probe := Probe(self._sites[site], trips, caller))
        self._count += 1
        if not probe.site.operands:
            self.begin(probe)
        return site

    def operand(self, site: int, value: Any) -> Any:
        if probe := self._innermost(site):
            is_changed = probe.site.in_place and not probe.operands
            probe.operands.append(
                copy.copy(lift(value)) if is_changed and is_numbers(value) else value
            )
            if len(probe.operands) == len(probe.site.operands):
                self.begin(probe)
        return value

    def after(self, site: int, result: Any) -> Any:
        if not (probe := self._innermost(site)):
            return result
        self._open.pop()
        result = self.observe(probe, result)
        if probe.caller:
            self.begin(probe.caller)
        return result

    def _innermost(self, site: int) -> Probe | None:
        """An exception leaves the probes of its operations open, and they are dropped here."""
        while self._open and self._open[-1].site is not self._sites[site]:
            self._open.pop()
        return self._open[-1] if self._open else None


for _method in Probes.before, Probes.operand, Probes.after:
    replaces(_method)(_method)


class _Sites:
    """A hot loop is compiled as it was written, with no probes."""

    def __init__(self, body: Body, heat: Callable[[], Heat]) -> None:
        self._body, self._heat = body, heat
        loops = (x for x in ast.walk(body.definition) if isinstance(x, ast.For | ast.While))
        self._loops = {place_of(each): each for each in loops}

    def loop(self, node: Any) -> Any:
        if site := loop_site(self._body, self._loops[place_of(node)]):
            site.heat = self._heat()
        return site

    def iteration(self, node: Any) -> None:
        return None

    survey = iteration


class Patient(Heat):
    """Code is not hot until the probes have seen enough."""

    def __init__(self, probes: Probes) -> None:
        super().__init__()
        self.probes = probes

    def is_hot(self, expected: float = 0) -> bool:
        return self.probes.has_seen_enough and super().is_hot(expected)


def is_numbers(operand: Any) -> bool:
    value = plain(operand)
    is_numpys = isinstance(value, np.ndarray | np.number)
    return value.dtype.kind in "iufc" if is_numpys else isinstance(value, int | float | complex)


def fits(operand: Any, result: Any) -> bool:
    """Whether it can be broadcast to the shape of the other."""
    own, whole = np.shape(plain(operand)), np.shape(plain(result))
    pairs = zip(own[::-1], whole[::-1], strict=False)
    return len(own) <= len(whole) and all(extent in (1, wanted) for extent, wanted in pairs)


def _call(method: str, *args: Any) -> Any:
    given = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in args]
    return ast.Call(ast.Attribute(ast.Constant(_SELF), method, ast.Load()), given, [])


def _read(target: Any) -> Any:
    read = copy.deepcopy(target)
    read.ctx = ast.Load()
    return read


def _can_repeat(target: ast.expr) -> bool:
    return not any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(target))


class _Prober(ast.NodeTransformer):
    def __init__(self, file: str, sites: list[Site]) -> None:
        self.file, self.sites = file, sites
        self.loops: dict[str, str] = {}  # for the variable that counts each, how it is shown

    def opened(
        self, node: Any, name: str, operands: Sequence[Any], in_place: bool = False
    ) -> tuple[Any, Callable[[Any], Any]]:
        """The call of `before` for a new site, and what makes each of its operands report."""
        number, texts = len(self.sites), list(map(ast.unparse, operands))
        at, shown = Position(self.file, node.lineno), list(self.loops.values())
        self.sites.append(Site(at, _RENAMED.get(name, name), texts, shown, in_place))
        before = _call("before", number, *(ast.Name(each, ast.Load()) for each in self.loops))
        return before, lambda x: ast.copy_location(_call("operand", number, self.visit(x)), x)

    def closed(self, before: Any, node: Any) -> Any:
        return ast.copy_location(_call("after", before, node), node)

    def _untouched(self, node: Any) -> Any:
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = visit_ClassDef = _untouched
    visit_MatchValue = visit_MatchMapping = _untouched

    def visit_BinOp(self, node: Any) -> Any:
        before, operand = self.opened(node, OPERATORS[type(node.op)], [node.left, node.right])
        node.left, node.right = operand(node.left), operand(node.right)
        return self.closed(before, node)

    def visit_Compare(self, node: Any) -> Any:
        if not (name := _TESTS.get(type(node.ops[0]))):
            return self.generic_visit(node)
        before, operand = self.opened(node, name, [node.left, *node.comparators])
        node.left, *node.comparators = map(operand, (node.left, *node.comparators))
        return self.closed(before, node)

    def visit_Call(self, node: Any) -> Any:
        is_method = isinstance(node.func, ast.Attribute)
        holders = [node.func] * is_method + [x for x in node.args if type(x) is ast.Starred]
        holders += node.keywords
        placed = [k for k, each in enumerate(node.args) if type(each) is not ast.Starred]
        given = [each.value for each in holders]
        given[is_method:is_method] = [node.args[k] for k in placed]
        before, operand = self.opened(node, name_of(node.func), given)
        node.func = node.func if is_method else self.visit(node.func)
        for each in holders:
            each.value = operand(each.value)
        for k in placed:
            node.args[k] = operand(node.args[k])
        return self.closed(before, node)

    def visit_Attribute(self, node: Any) -> Any:
        if node.attr != "nan" or not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        return self.closed(self.opened(node, "nan", [])[0], node)

    def truth(self, test: Any) -> Any:
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            test.operand = self.truth(test.operand)
            return test
        if not isinstance(test, ast.Name | ast.Subscript | ast.Attribute):
            return self.visit(test)
        before, operand = self.opened(test, "bool", [test])
        return self.closed(before, operand(test))

    def visit_If(self, node: Any) -> Any:
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node)
        node.test = self.truth(test)
        return node

    visit_IfExp = visit_If

    def visit_Assign(self, node: Any) -> Any:
        match node.targets:
            case [ast.Subscript() as target] if _can_repeat(target.value):
                before, operand = self.opened(node, "store", [node.value, target.value])
                both = ast.Tuple([operand(node.value), operand(_read(target.value))], ast.Load())
                first = ast.copy_location(ast.Subscript(both, ast.Constant(0), ast.Load()), node)
                node.value = self.closed(before, first)
                return node
        return self.generic_visit(node)

    def visit_AugAssign(self, node: Any) -> Any:
        """The target is read before and after, and is then assigned what `after` gives."""
        if not _can_repeat(target := node.target):
            return self.generic_visit(node)
        name, number = OPERATORS[type(node.op)], len(self.sites)
        before, operand = self.opened(node, name, [target, node.value], in_place=True)
        first, node.value = (
            ast.Tuple([before, operand(_read(target))], ast.Load()),
            operand(node.value),
        )
        last = ast.Assign([copy.deepcopy(target)], _call("after", number, _read(target)))
        return [ast.copy_location(each, node) for each in (ast.Expr(first), node, last)]

    def visit_For(self, node: Any) -> Any:
        """A loop over a range has its counter already."""
        outer, body, node.body = self.loops, node.body, []
        items = getattr(node, "iter", None)
        is_range = isinstance(items, ast.Call) and name_of(items.func).endswith("range")
        if isinstance(items, ast.Call):  # which the tier must still know for a `zip`
            node.iter = ast.Constant(None)
            self.generic_visit(node).iter = self.generic_visit(items)  # type: ignore[attr-defined]
        else:
            self.generic_visit(node)
        name, start, step = f"_trip_{node.lineno}", list[Any](), list[Any]()
        if is_range and isinstance(node.target, ast.Name):
            self.loops = outer | {node.target.id: f"{node.target.id} = {{}}"}
        else:
            self.loops = outer | {name: f"trip {{}} (from 0) of the loop on line {node.lineno}"}
            start, step = ([x] for x in ast.parse(f"{name} = -1\n{name} += 1").body)
            for each in (part for statement in (*start, *step) for part in ast.walk(statement)):
                ast.copy_location(each, node.test if type(node) is ast.While else node.iter)
        node.body = step + self.generic_visit(ast.Module(body, [])).body  # type: ignore[attr-defined]
        self.loops = outer
        return [*start, node]

    visit_While = visit_For
