"""Rewrites `match`, `yield from`, and statements with several parts, in plainer terms.

match shape:                      <subject> = shape
    case Circle(r) if r > 0:      if isinstance(<subject>, Circle)
        ...                           and ((r := argument(<subject>, Circle, 0)), True)[1]
                                      and r > 0: ...
"""

import ast
import copy
from collections import deque
from typing import Any

from retrograd.frontend.source.definitions import Definition
from retrograd.frontend.source.rebinding import changes_to_rebind, rebound
from retrograd.library.python import patterns

_SUGAR = (ast.Match, ast.YieldFrom, ast.With, ast.Try)


def desugared(definition: Definition) -> Definition:
    if not any(isinstance(node, _SUGAR) or _changes_in(node) for node in ast.walk(definition)):
        return definition
    plain: Definition = _Desugarer().visit(copy.deepcopy(definition))
    return ast.fix_missing_locations(plain)


def _changes_in(node: ast.AST) -> set[ast.AST]:
    return changes_to_rebind(node) if isinstance(node, ast.FunctionDef) else set()


class _Desugarer(ast.NodeTransformer):
    def __init__(self) -> None:
        self.changes = set[ast.AST]()

    def generic_visit(self, node: ast.AST) -> ast.AST:
        self.changes |= _changes_in(node)
        super().generic_visit(node)
        return rebound(node) if node in self.changes else node

    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        for item in reversed(node.items):
            node.body = [ast.copy_location(_managed(item, node.body), node)]
        return node.body[0]

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        self.generic_visit(node)
        if not (node.handlers and node.finalbody):
            return node
        inner = ast.copy_location(ast.Try(node.body, node.handlers, node.orelse, []), node)
        return ast.copy_location(ast.Try([inner], [], [], node.finalbody), node)

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        self.generic_visit(node)
        if not isinstance(node.value, ast.YieldFrom):
            return node
        body: list[ast.stmt] = [ast.Expr(ast.Yield(ast.Name("<item>", ast.Load())))]
        loop = ast.For(ast.Name("<item>", ast.Store()), node.value.value, body, [])
        return ast.copy_location(loop, node)

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        self.generic_visit(node)
        name = f"<subject {node.lineno}>"
        rest: list[ast.stmt] = []
        for case in reversed(node.cases):
            test = _test(case.pattern, ast.Name(name, ast.Load()))
            choice = ast.If(_all(test, *filter(None, [case.guard])), case.body, rest)
            rest = [ast.copy_location(choice, case.pattern)]
        start = ast.Assign([ast.Name(name, ast.Store())], node.subject)
        return [ast.copy_location(start, node), *rest]


def _managed(item: ast.withitem, body: list[ast.stmt]) -> ast.stmt:
    """`contextlib.suppress` must be seen as a `try` before the liveness of variables is."""
    match item.context_expr:
        case ast.Call(ast.Name("suppress") | ast.Attribute(_, "suppress") as name, [_, *_] as args):
            caught = _call(patterns.suppressed, name, *args)
            if item.optional_vars is None:
                return ast.Try(body, [ast.ExceptHandler(caught, None, [ast.Pass()])], [], [])
    return ast.With([item], body)


def _test(pattern: ast.pattern, subject: ast.expr) -> ast.expr:
    """A condition that also binds the pattern's names."""
    match pattern:
        case ast.MatchValue(value):
            return ast.Compare(subject, [ast.Eq()], [value])
        case ast.MatchSingleton(value):
            return ast.Compare(subject, [ast.Is()], [ast.Constant(value)])
        case ast.MatchOr(options):
            return ast.BoolOp(ast.Or(), [_test(option, subject) for option in options])
        case ast.MatchAs(inner, name):
            return _all(*([_test(inner, subject)] if inner else []), _binding(name, subject))
        case ast.MatchStar(name):
            return _binding(name, _call(list, subject))
        case ast.MatchSequence(parts):
            return _sequence_test(parts, subject)
        case ast.MatchMapping(keys, parts, rest):
            tests = [_call(isinstance, subject, _known(dict))]
            for key, part in zip(keys, parts, strict=True):
                tests.append(ast.Compare(key, [ast.In()], [subject]))
                tests.append(_test(part, ast.Subscript(subject, key, ast.Load())))
            others = _call(patterns.without, subject, ast.Tuple(keys, ast.Load()))
            return _all(*tests, _binding(rest, others))
    assert isinstance(pattern, ast.MatchClass)
    tests = [_call(isinstance, subject, pattern.cls)]
    for position, part in enumerate(pattern.patterns):
        tests.append(_test(part, _call(patterns.argument, subject, pattern.cls, _known(position))))
    for name, part in zip(pattern.kwd_attrs, pattern.kwd_patterns, strict=True):
        tests.append(_call(hasattr, subject, _known(name)))
        tests.append(_test(part, ast.Attribute(subject, name, ast.Load())))
    return _all(*tests)


def _sequence_test(parts: list[ast.pattern], subject: ast.expr) -> ast.expr:
    star = next((k for k, part in enumerate(parts) if isinstance(part, ast.MatchStar)), len(parts))
    is_open = star < len(parts)
    fits = ast.GtE() if is_open else ast.Eq()
    tests = [
        _call(isinstance, subject, _known(tuple | list | range | deque)),
        ast.Compare(_call(len, subject), [fits], [_known(len(parts) - is_open)]),
    ]
    for position, part in enumerate(parts):
        key = _known(position if position < star else position - len(parts))
        if position == star:
            key = ast.Slice(_known(star), _known(star + 1 - len(parts) or None))
        tests.append(_test(part, ast.Subscript(subject, key, ast.Load())))
    return _all(*tests)


def _binding(name: str | None, value: ast.expr) -> ast.expr:
    if name is None:
        return _known(True)
    assigned = ast.NamedExpr(ast.Name(name, ast.Store()), value)
    return ast.Subscript(ast.Tuple([assigned, _known(True)], ast.Load()), _known(1), ast.Load())


def _all(*tests: ast.expr) -> ast.expr:
    return ast.BoolOp(ast.And(), list(tests))


def _call(function: Any, *args: ast.expr) -> ast.expr:
    return ast.Call(_known(function), list(args), [])


def _known(value: Any) -> ast.expr:
    return ast.Constant(value)
