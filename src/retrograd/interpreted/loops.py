"""Compiles the trips that remain of a hot loop, in a function that does not compile as a whole.

for t in range(n):        def loop(_trips, u, v):
    u = step(u, v)   ->       for t in _trips:
                                  u = step(u, v)
                              return (u,)
"""

import ast
import sys
from collections.abc import Iterator
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any

from retrograd.interpreted.compiled import defined
from retrograd.interpreted.graph import work
from retrograd.interpreted.hot import Heat

_LEAVING = ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal, ast.Delete
_LOOKING_AT_LOCALS = frozenset({"locals", "vars", "eval", "exec"})


def loop_site(code: CodeType, loop: ast.For, definition: Any) -> "LoopSite | None":
    if loop.orelse or any(isinstance(each, _LEAVING) for each in ast.walk(loop)):
        return None
    declares = any(isinstance(each, ast.Global | ast.Nonlocal) for each in ast.walk(definition))
    if declares or not _LOOKING_AT_LOCALS.isdisjoint(code.co_names):
        return None
    return LoopSite(code, loop, definition)


def _names(node: Any, context: type) -> Iterator[ast.Name]:
    return (x for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, context))


def _read_first(statements: list[Any], bound: set[str]) -> set[str]:
    """The names that these may read before they assign them. `bound` gains what they must
    assign."""
    found = set[str]()
    for each in statements:
        if isinstance(each, ast.For):
            found |= _read_first([each.iter], bound)
            found |= _read_first(each.body, bound | {x.id for x in _names(each.target, ast.Store)})
            found |= _read_first(each.orelse, set(bound))
        elif isinstance(each, ast.If | ast.While):
            found |= _read_first([each.test], bound)
            found |= _read_first(each.body, first := set(bound))
            found |= _read_first(each.orelse, second := set(bound))
            bound |= first & second if isinstance(each, ast.If) else set()
        else:
            updated = (x.target for x in ast.walk(each) if isinstance(x, ast.AugAssign))
            read = [*_names(each, ast.Load), *(x for x in updated if isinstance(x, ast.Name))]
            found |= {x.id for x in read} - bound
            if isinstance(each, ast.Assign):
                bound |= {x.id for target in each.targets for x in _names(target, ast.Store)}
    return found


def _read_after(statements: list[Any], loop: ast.For) -> set[str] | None:
    """The names that may be read after the loop, before they are assigned. None if it is not
    here."""
    for k, each in enumerate(statements):
        is_it = (each.lineno, each.col_offset) == (loop.lineno, loop.col_offset)
        if not each.lineno <= loop.lineno <= each.end_lineno:
            continue
        found = _read_first(statements[k + 1 :], set())
        if is_it:
            return found
        if not isinstance(each, ast.For | ast.While | ast.If):
            return found | {x.id for x in _names(each, ast.Load)}
        inner = _read_after(each.body, loop) or _read_after(each.orelse, loop) or set()
        return found | inner | (set() if isinstance(each, ast.If) else _read_first([each], set()))
    return None


class LoopSite:
    def __init__(self, code: CodeType, loop: ast.For, definition: Any) -> None:
        self.heat, self._loop, self._file = Heat(), loop, code.co_filename
        own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        stored = {x.id for x in _names(loop, ast.Store)} & own
        self._target = {x.id for x in _names(loop.target, ast.Store)}
        later = (_read_after(definition.body, loop) or set()) | set(code.co_cellvars)
        self.assigned = sorted(stored & later)
        self._read = sorted(_read_first(loop.body, set(self._target)) & own | set(self.assigned))
        self.needs_a_trip = False  # an interpreted one, to give variables the types that they keep
        self._functions: dict[tuple[Any, ...], FunctionType] = {}

    def trips(self, iterable: Any, depth: int) -> "Trips":
        return Trips(self, iterable, depth)

    def outlined(self, variables: dict[str, Any], scope: dict[str, Any]) -> tuple[Any, list[Any]]:
        """The loop as a function, on the lines that it has, and its arguments after the first."""
        names = [name for name in self._read if name in variables]
        if (key := (id(scope), *names)) not in self._functions:
            loop = self._loop
            trips = "_trips"
            if isinstance(loop.iter, ast.Call) and ast.unparse(loop.iter.func).endswith("prange"):
                keywords = "".join(f", {ast.unparse(each)}" for each in loop.iter.keywords)
                bounds = "_trips.start, _trips.stop, _trips.step"
                trips = f"{ast.unparse(loop.iter.func)}({bounds}{keywords})"
            body = ast.unparse(ast.Module(loop.body, [])).replace("\n", "\n        ")
            text = "\n" * (loop.lineno - 2) + f"def loop(_trips, {', '.join(names)}):\n"
            text += f"    for {ast.unparse(loop.target)} in {trips}:\n        {body}\n"
            text += f"    return ({''.join(f'{name}, ' for name in self.assigned)})\n"
            self._functions[key] = defined(text, "loop", scope, f"a loop of {self._file}")
        return self._functions[key], [variables[name] for name in names]


class Trips:
    """Gives a loop its items, and stops early when the rest are due to be compiled."""

    def __init__(self, site: LoopSite, iterable: Any, depth: int) -> None:
        self.site, self.is_due = site, False
        self.left: dict[str, Any] = {}  # the variables, as the compiled trips left them
        self._iterable, self._depth, self._may_stop = iterable, depth, type(iterable) is range

    def __iter__(self) -> Any:
        if self._may_stop:
            return self._measured()
        hooks = import_module(f"{__package__}.hooks")
        return iter(hooks.iterable(self._iterable, self._depth))

    def _measured(self) -> Iterator[Any]:
        heat, trips = self.site.heat, self._iterable
        heat.visits += not heat.is_hot()
        done, start = 0, work()
        while done < len(trips):
            spent = work() - start
            may_stop = done or not self.site.needs_a_trip
            if may_stop and heat.is_hot(spent / max(done, 1) * len(trips)):
                self._iterable, self.is_due, self._is_whole = trips[done:], True, not done
                heat.work += spent * len(trips) // max(done, 1)
                return
            yield from trips[done : (done := 2 * done + 1)]
        heat.work += work() - start

    def finish(self, variables: dict[str, Any]) -> bool:
        """Run the trips that remain as machine code, if they can be."""
        self.is_due, declines = False, self.site.heat.declines
        function, args = self.site.outlined(variables, sys._getframe(1).f_globals)
        found = self.site.heat.attempt(function, (self._iterable, *args), {})
        if found is NotImplemented:
            self._may_stop = self._is_whole
            if self._is_whole:
                self.site.needs_a_trip, self.site.heat.declines = True, declines
            return False
        self.left = dict(zip(self.site.assigned, found, strict=True))
        return True
