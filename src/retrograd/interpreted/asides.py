"""Lets a hot loop compile around a statement that does not, if that has no part in its arithmetic.

    for t in range(n):                      for t in range(n):
        log.append((t, date.today()))  ->       _aside(0, t)
        u = step(u)                             u = step(u)

Compiled code calls Python for it, once and in order, as it does for `print`. That is sound only if
neither side can see what the other changes, which is checked before anything runs.
"""

import ast
import copy
import dis
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Object, kind_of
from retrograd.frontend.python.actions import perform
from retrograd.frontend.source.definitions import nested_code
from retrograd.interpreted.copies import Declined
from retrograd.interpreted.outlines import Body, names_in, place_of, read_first, statement, walk
from retrograd.interpreted.reach import is_inert, is_users, reachable, reaches
from retrograd.interpreted.runs import is_library
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, NumberKind, Static

NAME = "_aside"
_JUMPS = ast.Break, ast.Continue, ast.Return
_IMMUTABLE = tuple, frozenset, FunctionType, BuiltinFunctionType, MethodType, np.dtype, np.generic

_running: ContextVar[tuple["Asides", dict[str, Any]]] = ContextVar("asides")


def aside(number: int, *values: Any) -> None:
    asides, variables = _running.get()
    function, passed = asides.functions[number]
    variables.update(zip(passed, values, strict=True))
    own = function.__code__.co_varnames[: function.__code__.co_argcount]
    variables.update(function(*[variables[name] for name in own]))


@emits(aside)
def _emit(frame: Frame, *args: Object) -> Object:
    for kind in map(kind_of, args):
        if not (type(kind) is NumberKind or (type(kind) is Static and type(kind.object) is str)):
            raise frame.refusal("a statement that is set aside can share only numbers", "")
    perform(frame, aside, args, {})
    return NONE


def with_obstacle(statements: Sequence[Any], chosen: Sequence[Any], line: int) -> list[Any] | None:
    """The statements to set aside, given one more line that does not compile; None if none can."""
    covering = [x for x in _serial(statements) if x.lineno <= line <= x.end_lineno]
    if not covering or any(each in chosen for each in covering):
        return None
    found = [each for each in chosen if each not in ast.walk(covering[-1])] + [covering[-1]]
    while True:  # whatever mentions a variable that they assign goes with them
        own, inside = names_in(found, ast.Store), set(walk(found))
        rest = [x for x in _serial(statements) if x not in inside and own & _own_names(x)]
        if not rest:
            break
        found = [each for each in found if each not in ast.walk(rest[0])] + [rest[0]]
    is_whole = statements[0] in found
    return None if is_whole or any(isinstance(each, _JUMPS) for each in walk(found)) else found


def _serial(statements: Sequence[Any]) -> Iterator[Any]:
    """The statements, outer ones first, but for those inside a parallel loop or a definition."""
    for each in statements:
        yield each
        is_parallel = isinstance(each, ast.For) and "prange" in ast.unparse(each.iter)
        if isinstance(each, ast.For | ast.While | ast.If) and not is_parallel:
            yield from _serial([*each.body, *each.orelse])


def _own_names(node: Any) -> set[str]:
    inner = set(_serial([node])) - {node}
    return names_in(each for each in ast.iter_child_nodes(node) if each not in inner)


class Asides:
    """Some statements of an outline, as Python functions; and the rest, which calls them."""

    def __init__(
        self, body: Body, statements: Sequence[Any], chosen: Sequence[Any], scope: dict[str, Any]
    ) -> None:
        self.lines = {each.lineno for each in chosen}
        self.functions: list[tuple[FunctionType, list[str]]] = []
        self.read = set[str]()
        inside = set(walk(chosen))
        stored = (x for x in walk(statements) if isinstance(x, ast.Name) and x not in inside)
        compiled, calls = names_in(stored, ast.Store), {}
        for number, each in enumerate(chosen):
            read = sorted(read_first([each], set()) & body.variables)
            own = [each, statement("return locals()", each)]
            passed = [name for name in read if name in compiled]
            self.functions.append((body.outlined(own, read, scope), passed))
            self.read |= set(read) - compiled
            calls[place_of(each)] = statement(f"{NAME}({number}, {', '.join(passed)})", each)

        class Replacer(ast.NodeTransformer):
            def visit(self, node: Any) -> Any:
                is_chosen = isinstance(node, ast.stmt) and node in copies
                return calls[place_of(node)] if is_chosen else self.generic_visit(node)

        rest, copies = copy.deepcopy((list(statements), list(chosen)))
        self.rest = list(map(Replacer().visit, rest))

    @contextmanager
    def running(
        self, variables: dict[str, Any], compiled: Sequence[Any]
    ) -> Iterator[dict[str, Any]]:
        """A context with the asides' variables. `compiled` is their caller and its arguments."""
        own = {name: variables[name] for name in self.read if name in variables}
        ours = [*(function for function, _ in self.functions), *own.values()]
        if self.functions and (reaches(*ours) or _may_interfere(ours, compiled)):
            raise Declined
        token = _running.set((self, own))
        try:
            yield own
        finally:
            _running.reset(token)


def _may_interfere(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    reached = list(reachable(ours))
    if any(map(_assigns_globals, reached)):
        return True
    own, other = ([x for x in each if _is_mutable(x)] for each in (reached, reachable(theirs)))
    arrays = [[x for x in each if isinstance(x, np.ndarray)] for each in (own, other)]
    is_shared = not set(map(id, own)).isdisjoint(map(id, other))
    return is_shared or any(np.may_share_memory(x, y) for x in arrays[0] for y in arrays[1])


def _assigns_globals(value: Any) -> bool:
    if type(value) is not FunctionType or is_library(value.__code__.co_filename):
        return False
    codes = list(nested_code(value.__code__))
    steps = (step for each in codes for step in dis.get_instructions(each))
    return any(step.opname == "STORE_GLOBAL" or step.argval == "globals" for step in steps)


def _is_mutable(value: Any) -> bool:
    if isinstance(value, ModuleType | type):
        return is_users(value)
    return not (isinstance(value, _IMMUTABLE) or is_inert(value))
