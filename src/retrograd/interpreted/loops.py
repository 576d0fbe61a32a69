"""Compiles the trips that remain of a hot loop, in a function that does not compile as a whole.

for t in range(n):        def loop(_start, _stop, u, v):
    u = step(u, v)   ->       for t in range(_start, _stop, 1):
                                  u = step(u, v)
                              return (u,)
"""

import ast
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import chain
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from retrograd.interpreted.compiled import defined
from retrograd.interpreted.graph import Array, work
from retrograd.interpreted.hot import Heat

_FEWEST_TRIPS = 5  # of a loop that is measured; a shorter one is left to the loop around it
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

    def outlined(self, items: Any, frame: Any) -> tuple[Any, list[Any]]:
        """The loop over these items as a function, on the lines that it has; and its arguments."""
        loop, variables = self._loop, frame.f_locals
        given = {"_items": items}
        trips = "_items"
        if type(items) is range:
            given, bounds = (
                {"_start": items.start, "_stop": items.stop},
                f"_start, _stop, {items.step}",
            )
            trips = f"range({bounds})"
            if isinstance(loop.iter, ast.Call) and ast.unparse(loop.iter.func).endswith("prange"):
                keywords = "".join(f", {ast.unparse(each)}" for each in loop.iter.keywords)
                trips = f"{ast.unparse(loop.iter.func)}({bounds}{keywords})"
        given |= {name: variables[name] for name in self._read if name in variables}
        if (key := (id(frame.f_globals), trips, *given)) not in self._functions:
            body = ast.unparse(ast.Module(loop.body, [])).replace("\n", "\n        ")
            text = "\n" * (loop.lineno - 2) + f"def loop({', '.join(given)}):\n"
            text += f"    for {ast.unparse(loop.target)} in {trips}:\n        {body}\n"
            text += f"    return ({''.join(f'{name}, ' for name in self.assigned)})\n"
            self._functions[key] = defined(text, "loop", frame.f_globals, f"a loop of {self._file}")
        return self._functions[key], list(given.values())


class Trips:
    """Gives a loop its items, and stops early when the rest are due to be compiled."""

    def __init__(self, site: LoopSite, items: Any, depth: int) -> None:
        self.site, self.is_due = site, False
        self.left: dict[str, Any] = {}  # the variables, as the compiled trips left them
        self._items, self._depth = items, depth
        self._may_stop = type(items) is range or (type(items) in (np.ndarray, Array) and items.ndim)

    def __iter__(self) -> Any:
        if self._may_stop and len(self._items) >= _FEWEST_TRIPS:
            return chain.from_iterable(self._stretches())
        return iter(_hooks().iterable(self._items, self._depth))

    def _stretches(self) -> Iterator[Any]:
        """Each is twice as long as the one before."""
        heat, items = self.site.heat, self._items
        heat.visits += not heat.is_hot()
        done, start = 0, work()
        while done < len(items):
            expected = (work() - start) * len(items) // max(done, 1)
            if (done or not self.site.needs_a_trip) and heat.is_hot(expected):
                self._items, self.is_due, self._is_whole = items[done:], True, not done
                heat.work += expected
                return
            stretch = items[done : (done := 2 * done + 1)]
            yield stretch if type(items) is range else _hooks().iterable(stretch, self._depth)
        heat.work += work() - start

    def finish(self) -> bool:
        """Run the trips that remain as machine code, if they can be."""
        self.is_due, heat, declines = False, self.site.heat, self.site.heat.declines
        found = heat.attempt(*self.site.outlined(self._items, sys._getframe(1)), {})
        if found is NotImplemented:
            self._may_stop = self._is_whole
            if self._is_whole:
                self.site.needs_a_trip, heat.declines = True, declines
            return False
        self.left = dict(zip(self.site.assigned, found, strict=True))
        return True


@cache
def _hooks() -> Any:
    return import_module(f"{__package__}.hooks")
