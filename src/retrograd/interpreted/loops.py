"""Compiles the trips that remain of a hot loop, in a function that does not compile as a whole.

    for t in range(n):        def loop(_start0, _stop0, u, v):
        u = step(u, v)   ->       for t in range(_start0, _stop0, 1):
                                      u = step(u, v)
                                  return (u,)

If little follows the loop, that is compiled with it, so that no array need come back.
"""

import ast
import copy
import inspect
import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from itertools import chain, islice
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from retrograd.interpreted import asides
from retrograd.interpreted.boundary import is_numbers
from retrograd.interpreted.compiled import compiled_call
from retrograd.interpreted.copies import Declined
from retrograd.interpreted.graph import Array, charge, work
from retrograd.interpreted.hot import WORTH_COMPILING, Heat
from retrograd.interpreted.outlines import Body, names_in, read_first, statement, walk
from retrograd.interpreted.reach import reachable
from retrograd.interpreted.rewriting import with_room
from retrograd.language.errors import CompileError

_FEWEST_TRIPS = 5  # of a loop that is measured; a shorter one is left to the loop around it
_FIRST_LAPS = 32  # of a `while`, before it is first measured
_SHORT_ENDING = 150  # nodes of syntax, beyond as many as the loop has
_PASSED_OUTWARDS = (
    WORTH_COMPILING // 16
)  # of a hot loop's work, so that a long one around it follows
_MOST_ASIDES = 8
_LEAVING = ast.Yield, ast.YieldFrom, ast.Await, ast.Delete


def loop_site(body: Body, loop: Any) -> "LoopSite | None":
    loop = copy.deepcopy(loop)
    if loop.orelse or body.is_open or not _can_move(body, [loop]):
        return None
    site = LoopSite(body, loop)
    return site if site.outlines else None


def _can_move(body: Body, statements: Sequence[Any]) -> bool:
    is_captured = names_in(statements, ast.Store) & body.captured_outside(statements)
    return not (is_captured or any(isinstance(each, _LEAVING) for each in walk(statements)))


class _Outline:
    """A loop and what follows it, as a function. It learns which statements to set aside."""

    def __init__(self, body: Body, statements: list[Any], is_ending: bool) -> None:
        self._body, self._statements, self.is_ending = body, statements, is_ending
        self._chosen: list[Any] = []
        self._made: dict[tuple[Any, ...], tuple[FunctionType, asides.Asides, list[str]]] = {}

    def run(self, frame: FrameType, items: str, given: dict[str, Any], left: list[str]) -> Any:
        """Run it compiled, for the function's result or the variables `left`; or `Declined`."""
        while True:
            function, apart, kept = self._function(frame, items, list(given), left)
            names = function.__code__.co_varnames[: function.__code__.co_argcount]
            variables = frame.f_locals | given | {asides.NAME: asides.aside}
            args = [variables[name] for name in names]
            if any(_is_reached(x, function, args) for x in given.values() if type(x) is _Rest):
                raise Declined
            try:
                with apart.running(variables, [function, *args]) as own:
                    args = [x.items if type(x) is _Rest else x for x in args]
                    found = compiled_call(function, args, {}, self.is_ending, apart.lines)
                return found if self.is_ending else own | dict(zip(kept, found, strict=True))
            except Declined as declined:
                if not self._set_aside(declined.__cause__, function.__code__.co_filename):
                    self._chosen, self._made = [], {}
                    raise

    def _set_aside(self, error: Any, file: str) -> bool:
        positions = error.positions if isinstance(error, CompileError) else ()
        line = next((at.line for at in positions if at.file == file), 0)
        chosen = asides.with_obstacle(self._statements, self._chosen, line)
        if chosen is None or len(chosen) > _MOST_ASIDES:
            return False
        self._chosen, self._made = chosen, {}
        return True

    @with_room
    def _function(self, frame: FrameType, items: str, given: list[str], left: list[str]) -> Any:
        bound = self._body.variables & frame.f_locals.keys()
        if (key := (id(frame.f_globals), items, frozenset(bound))) not in self._made:
            apart = asides.Asides(self._body, self._statements, self._chosen, frame.f_globals)
            loop, *rest = apart.rest
            if items:
                loop.iter = statement(items, loop).value
            kept = [name for name in left if name in names_in(apart.rest, ast.Store)]
            if not self.is_ending:
                rest = [statement(f"return ({''.join(f'{name}, ' for name in kept)})", loop)]
            read = read_first([loop, *rest], set()) & (bound | {asides.NAME})
            function = self._body.outlined([loop, *rest], [*given, *sorted(read)], frame.f_globals)
            self._made[key] = function, apart, kept
        return self._made[key]


class _Rest:
    """The items that remain of a list, which the loop must not be able to change."""

    def __init__(self, whole: list[Any], start: int) -> None:
        self.whole, self.items = whole, whole[start:]


def _is_reached(rest: _Rest, function: Any, args: list[Any]) -> bool:
    others = [each for each in args if type(each) is not _Rest]
    return any(each is rest.whole for each in reachable([function, *others]))


class LoopSite:
    def __init__(self, body: Body, loop: Any) -> None:
        self.heat, self.loop, self.variable = Heat(), loop, f"_trips_{loop.lineno}"
        self.assigned = sorted(names_in([loop], ast.Store) & body.variables & body.read_after(loop))
        self.needs_a_trip = False  # an interpreted one, to give variables the types that they keep
        self.outlines: list[_Outline] = []
        ending = body.following(loop)
        is_plain = not body.code.co_flags & inspect.CO_GENERATOR
        is_short = (
            ending is not None and len([*walk(ending)]) <= len([*walk([loop])]) + _SHORT_ENDING
        )
        if is_plain and is_short and _can_move(body, whole := [loop, *(ending or ())]):
            self.outlines.append(_Outline(body, whole, True))
        self.may_return = bool(self.outlines)
        if not any(isinstance(each, ast.Return) for each in ast.walk(loop)):
            self.outlines.append(_Outline(body, [loop], False))
        items: Any = getattr(loop, "iter", None)
        self.is_zipped = (
            isinstance(items, ast.Call)
            and ast.unparse(items.func) in ("zip", "enumerate")
            and not (items.keywords or any(isinstance(each, ast.Starred) for each in items.args))
        )

    def trips(self, items: Any, depth: int) -> "Trips":
        return Trips(self, items, depth)

    def laps(self) -> "Laps":
        return Laps(self)


class _Visit:
    """One run of a loop, which stops early when the rest is due to be compiled."""

    is_due = has_returned = False
    result: Any = None
    left: dict[str, Any]  # the variables, as the compiled trips left them
    site: LoopSite

    def _finish(self, frame: FrameType, items: str, given: dict[str, Any]) -> bool:
        self.is_due = False
        compiled = partial(self._compiled, frame, items, given)
        return self.site.heat.tried(compiled) is not NotImplemented

    def _compiled(self, frame: FrameType, items: str, given: dict[str, Any]) -> None:
        first, *others = self.site.outlines
        try:
            found = first.run(frame, items, given, self.site.assigned)
        except Declined as declined:
            if not others or declined.has_begun:
                raise
            found = (first := others[0]).run(frame, items, given, self.site.assigned)
            self.site.outlines = others
        if first.is_ending:
            self.has_returned, self.result = True, found
        else:
            self.left = found


class Laps(_Visit):
    """A run of a `while`, whose work to come is not known."""

    def __init__(self, site: LoopSite) -> None:
        self.site, self._count, self._start = site, 0, work()
        site.heat.visits += (is_cold := not site.heat.is_hot())
        self._next = _FIRST_LAPS if is_cold else 1 + site.needs_a_trip

    def goes_on(self) -> bool:
        self._count += 1
        if self._count != self._next:
            return True
        heat, start, self._start = self.site.heat, self._start, work()
        heat.work += self._start - start
        self._next += self._next // 4 + 1
        self.is_due = heat.is_hot()
        return not self.is_due

    def finish(self) -> bool:
        if not (has_run := self._finish(sys._getframe(1), "", {})) and self._count == 1:
            self.site.needs_a_trip, self.site.heat.declines = True, 0
        return has_run


class Trips(_Visit):
    """A run of a `for` over ranges, arrays and lists, alone or under `zip` or `enumerate`."""

    def __init__(self, site: LoopSite, items: Any, depth: int) -> None:
        self.site, self._depth, self._done = site, depth, 0
        self._columns = [items]
        if site.is_zipped:
            function, *self._columns = items
            items = _hooks().callee(function)(*self._columns)
            if function is enumerate and _is_sized(self._columns[0]):
                start = sum(self._columns[1:])
                self._columns = [range(start, start + len(self._columns[0])), self._columns[0]]
            elif function is not zip:
                self._columns = []
        is_sized = all(map(_is_sized, self._columns))
        self._count = min(map(len, self._columns), default=0) if is_sized else 0
        is_quick = type(items) is range and not depth
        self._iterator = iter(items if is_quick else _hooks().iterable(items, depth))

    def __iter__(self) -> Any:
        if self._count < _FEWEST_TRIPS:
            return self._iterator
        return chain.from_iterable(self._stretches())

    def _stretches(self) -> Iterator[Any]:
        """The items in stretches, each twice as long as the last. The heat is read between them."""
        heat, first, start = self.site.heat, self._done, work()
        heat.visits += not heat.is_hot()
        while (done := self._done) < self._count:
            expected = (work() - start) * self._count // max(done - first, 1)
            if (done or not self.site.needs_a_trip) and heat.is_hot(expected):
                self.is_due = True
                heat.work += expected
                charge(min(expected, _PASSED_OUTWARDS))
                return
            self._done = 2 * done + 1
            yield islice(self._iterator, done + 1)
        heat.work += work() - start
        yield self._iterator  # a list may have grown

    def finish(self) -> bool:
        """Run the trips that remain as machine code, if they can be."""
        heat, declines, given = self.site.heat, self.site.heat.declines, dict[str, Any]()
        columns = [self._spelt(k, each, given) for k, each in enumerate(self._columns)]
        items = f"zip({', '.join(columns)})" if self.site.is_zipped else columns[0]
        if self._finish(sys._getframe(1), items, given):
            return True
        if self._done:
            self._count = 0
        else:
            self.site.needs_a_trip, heat.declines = True, declines
        return False

    def _spelt(self, k: int, column: Any, given: dict[str, Any]) -> str:
        """The text of what remains of it, in terms of the arguments that this adds."""
        if type(column) is not range:
            is_list = type(column) is list
            given[f"_items{k}"] = _Rest(column, self._done) if is_list else column[self._done :]
            return f"_items{k}"
        rest, call = column[self._done :], self.site.loop.iter
        given |= {f"_start{k}": rest.start, f"_stop{k}": rest.stop}
        bounds = f"_start{k}, _stop{k}, {rest.step}"
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("prange"):
            keywords = "".join(f", {ast.unparse(each)}" for each in call.keywords)
            return f"{ast.unparse(call.func)}({bounds}{keywords})"
        return f"range({bounds})"


def _is_sized(items: Any) -> bool:
    cls = type(items)
    if cls is list:
        return len(items) >= _FEWEST_TRIPS and is_numbers(items[:1])
    return cls is range or (cls in (np.ndarray, Array) and items.ndim > 0)


@cache
def _hooks() -> Any:
    return import_module(f"{__package__}.hooks")
