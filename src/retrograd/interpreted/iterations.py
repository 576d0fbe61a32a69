"""Warns of the same two sorts of iteration as `autodiff/iterations.py`, as they run.

Syntax says which loops to watch. One that stops on a small size must do so within one trip, and one
that narrows a bracket must be steered by a differentiated value.
"""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from retrograd.autodiff import iterations as compilers
from retrograd.interpreted.graph import is_active, plain
from retrograd.interpreted.outlines import Body, names_in, statement, walk
from retrograd.interpreted.runs import running
from retrograd.language.position import Position

_SIZES = frozenset({"abs", "fabs", "absolute", "norm", "sqrt", "hypot"})
_LESS, _GREATER = (ast.Lt, ast.LtE), (ast.Gt, ast.GtE)


def iteration_in(body: Body, loop: Any) -> "Iteration | None":
    found = Iteration(Position(body.code.co_filename, loop.lineno))
    is_telling = any(_tolerances(loop)) or any(_brackets(loop))
    return found if is_telling and not body.looks_at_locals else None


def _comparisons(test: Any, loop: Any = None) -> Iterator[Any]:
    """The comparisons in a test, and in the flags that the loop sets for it."""
    if isinstance(test, ast.BoolOp):
        for each in test.values:
            yield from _comparisons(each, loop)
    elif isinstance(test, ast.Name) and loop:
        for each in _definitions(loop, test.id):
            yield from _comparisons(each)
    elif isinstance(test, ast.Compare) and len(test.ops) == 1:
        yield test


def _definitions(loop: Any, name: str) -> list[Any]:
    """The expressions that the loop assigns to a variable."""
    return [value for each in walk(loop.body) for own, value in _assigned(each) if own == name]


def _assigned(node: Any) -> list[tuple[str, Any]]:
    if not isinstance(node, ast.Assign):
        return []
    target, value = node.targets[0], node.value
    is_parallel = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
    pairs = zip(target.elts, value.elts, strict=False) if is_parallel else [(target, value)]  # type: ignore[attr-defined]
    return [(name.id, each) for name, each in pairs if isinstance(name, ast.Name)]


def _called(node: Any) -> str:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def _is_size(node: Any, loop: Any) -> bool:
    for each in walk(_definitions(loop, node.id) if isinstance(node, ast.Name) else [node]):
        if _called(each) in _SIZES:
            return True
        if _called(each) in ("dot", "vdot") and len(each.args) == 2:
            return ast.dump(each.args[0]) == ast.dump(each.args[1])
        if isinstance(each, ast.BinOp) and isinstance(each.op, ast.MatMult):
            return ast.dump(each.left) == ast.dump(each.right)
    return False


def _tolerances(loop: Any) -> Iterator[tuple[Any, bool, int]]:
    """Comparisons that end the loop on a small size; whether that is on the left; and how many
    times the first trip may make each."""
    choices = [each for each in loop.body if isinstance(each, ast.If)]
    own = loop.test if isinstance(loop, ast.While) else ast.Constant(True)
    unary = (each for each in ast.walk(own) if isinstance(each, ast.UnaryOp))
    denied = [each.operand for each in unary if isinstance(each.op, ast.Not)]
    flags = names_in(denied)

    def ends_it(last: Any) -> bool:
        is_flag = any(name in flags for name, _ in _assigned(last))
        return is_flag or isinstance(last, ast.Break | ast.Return)

    exits = [*denied, *(each.test for each in choices if ends_it(each.body[-1]))]
    tests: list[Any] = [(own, _GREATER, _LESS, 2), *((x, _LESS, _GREATER, 1) for x in exits)]
    for test, of_left, of_right, count in tests:
        for each in _comparisons(test, loop):
            is_left = isinstance(each.ops[0], of_left)
            size = each.left if is_left else each.comparators[0]
            if (is_left or isinstance(each.ops[0], of_right)) and _is_size(size, loop):
                yield each, is_left, count


def _brackets(loop: Any) -> Iterator[tuple[Any, str]]:
    """Tests that move an end to a fixed mixture of the ends, and the name of that; or that move it
    by a width that is always halved, and the name of the end."""
    changed = names_in(loop.body, ast.Store)
    widths = {x.target.id for x in loop.body if _is_halving(x)}

    def is_middle(middle: str, ends: Iterable[set[str]]) -> bool:
        mixed = [names_in([each]) & changed for each in _definitions(loop, middle)]
        return any(each in mixed for each in ends)

    for choice in (each for each in walk(loop.body) if isinstance(each, ast.If)):
        arms = [
            {name: x.id for each in arm for name, x in _assigned(each) if isinstance(x, ast.Name)}
            for arm in (choice.body, choice.orelse)
        ]
        for low, middle in arms[0].items():
            if is_middle(middle, ({low, x} for x in arms[1].keys() - arms[0].keys() | widths)):
                yield choice.test, middle
        match choice.body:
            case [ast.AugAssign(ast.Name(low), ast.Add(), ast.Name(width))] if width in widths:
                yield choice.test, low
    chosen = [(k, x) for each in loop.body for k, x in _assigned(each) if _called(x) == "where"]
    for low, choice in chosen:
        for middle in names_in(choice.args[1:]) - {low}:
            if is_middle(middle, ({low, high} for high, _ in chosen if high != low)):
                yield choice.args[0], low


def _is_halving(node: Any) -> bool:
    match node:
        case ast.AugAssign(ast.Name(), ast.Mult(), ast.Constant(0.5)):
            return True
        case ast.AugAssign(ast.Name(), ast.Div(), ast.Constant(2)):
            return True
    return False


class Iteration:
    def __init__(self, at: Position) -> None:
        self.at, self.variable = at, f"_watch_{at.line}"

    def watch(self) -> "_Watch":
        return _Watch(self.at)

    def instrument(self, loop: Any) -> None:
        steering = {x: end for test, end in _brackets(loop) for x in _comparisons(test, loop)}
        for test, end in steering.items():
            calls = [each for each in ast.walk(test) if isinstance(each, ast.Call) and each.args]
            for sign in (each for each in calls if _called(each) in ("sign", "signbit")):
                sign.args[0] = self._through("steers", sign.args[0], end)
            test.left = self._through("steers", test.left, end)
            test.comparators = [self._through("steers", test.comparators[0], end)]
        for test, is_left, count in list(_tolerances(loop)):
            test.left = self._through("left", test.left)
            given = f"{is_left}, {count}, {test.lineno}"
            test.comparators = [self._through("right", test.comparators[0], given)]

    def _through(self, method: str, node: Any, others: str = "") -> Any:
        call = statement(f"{self.variable}.{method}({others})", node).value
        call.args.insert(0, node)
        return call


class _Watch:
    """One run of the loop. Its methods give back what they are given."""

    def __init__(self, at: Position) -> None:
        self._at, self._counts = at, dict[int, int]()

    def steers(self, compared: Any, middle: Any) -> Any:
        is_numbers = isinstance(middle, float | np.ndarray)
        if is_active(compared) and is_numbers and np.result_type(plain(middle)).kind == "f":
            self._doubt(compilers.SEARCHED)
        return compared

    def left(self, value: Any) -> Any:
        self._left = value
        return value

    def right(self, value: Any, size_is_left: bool, most: int, line: int) -> Any:
        count = self._counts[line] = self._counts.get(line, 0) + 1
        size, bound = (self._left, value) if size_is_left else (value, self._left)
        is_early = count <= most and is_active(size) and isinstance(size, float)
        is_tight = isinstance(bound, float) and 0 < plain(bound) <= compilers.LOOSEST_TOLERANCE
        if is_early and is_tight and plain(size) <= plain(bound):
            self._doubt(compilers.STOPPED)
        return value

    def _doubt(self, message: str) -> None:
        if run := running():
            run.doubts[self._at] = message + compilers.ADVICE
