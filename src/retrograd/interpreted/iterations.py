"""Warns of the same two sorts of iteration as `autodiff/iterations.py`, as they run.

Syntax says which loops to watch. One that stops on a small size must do so within one trip, and one
that narrows a bracket must be steered by a differentiated value.
"""

import ast
from collections.abc import Iterator
from typing import Any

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


def _comparisons(test: Any) -> Iterator[Any]:
    if isinstance(test, ast.BoolOp):
        for each in test.values:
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


def _is_size(node: Any, loop: Any) -> bool:
    for each in walk(_definitions(loop, node.id) if isinstance(node, ast.Name) else [node]):
        is_call = isinstance(each, ast.Call)
        if is_call and ast.unparse(each.func).rpartition(".")[2] in _SIZES:
            return True
        if isinstance(each, ast.BinOp) and isinstance(each.op, ast.MatMult):
            return ast.dump(each.left) == ast.dump(each.right)
    return False


def _tolerances(loop: Any) -> Iterator[tuple[Any, bool, int]]:
    """Comparisons that end the loop on a small size; whether that is on the left; and how many
    times the first trip may make each."""
    exits = [
        x
        for x in loop.body
        if isinstance(x, ast.If) and isinstance(x.body[-1], ast.Break | ast.Return)
    ]
    tests: list[Any] = [(each.test, _LESS, _GREATER, 1) for each in exits]
    tests += [(loop.test, _GREATER, _LESS, 2)] if isinstance(loop, ast.While) else []
    for test, of_left, of_right, count in tests:
        for each in _comparisons(test):
            is_left = isinstance(each.ops[0], of_left)
            size = each.left if is_left else each.comparators[0]
            if (is_left or isinstance(each.ops[0], of_right)) and _is_size(size, loop):
                yield each, is_left, count


def _brackets(loop: Any) -> Iterator[tuple[Any, str]]:
    """Choices that move one of two ends to a fixed mixture of them; and the name of an end."""
    changed = names_in(loop.body, ast.Store)
    for choice in (each for each in walk(loop.body) if isinstance(each, ast.If)):
        arms = [
            {name: x.id for each in arm for name, x in _assigned(each) if isinstance(x, ast.Name)}
            for arm in (choice.body, choice.orelse)
        ]
        for low, middle in arms[0].items():
            mixed = [names_in([each]) & changed for each in _definitions(loop, middle)]
            if any({low, high} in mixed for high in arms[1].keys() - arms[0].keys()):
                yield choice, middle


class Iteration:
    def __init__(self, at: Position) -> None:
        self.at, self.variable = at, f"_watch_{at.line}"

    def watch(self) -> "_Watch":
        return _Watch(self.at)

    def instrument(self, loop: Any) -> None:
        for choice, middle in list(_brackets(loop)):
            for test in _comparisons(choice.test):
                test.left = self._through("steers", test.left, middle)
                test.comparators = [self._through("steers", test.comparators[0], middle)]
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
        if is_active(compared) and isinstance(middle, float):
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
