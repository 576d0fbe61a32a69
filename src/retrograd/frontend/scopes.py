"""Which names a function binds and captures, and where each is still to be read."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter

from retrograd.frontend.source import Definition


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that are evaluated in the scope of `roots`, so not the bodies of functions."""
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            pending += [*default_nodes(node).values(), *getattr(node, "decorator_list", ())]
        elif isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        else:
            pending += ast.iter_child_nodes(node)


def default_nodes(node: Definition) -> dict[str, ast.expr]:
    """The expressions for a function's defaults, by parameter."""
    args = node.args
    positional = [*args.posonlyargs, *args.args]
    pairs = [
        *zip(positional[len(positional) - len(args.defaults) :], args.defaults, strict=True),
        *zip(args.kwonlyargs, args.kw_defaults, strict=True),
    ]
    return {arg.arg: default for arg, default in pairs if default is not None}


def bound_names(roots: Iterable[ast.AST]) -> list[str]:
    """The names that these nodes bind, once for each binding."""
    names = []
    for node in own_nodes(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.append(node.name)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
    return names


def _read_names(roots: Iterable[ast.AST]) -> set[str]:
    nodes = list(own_nodes(roots))
    names = {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Store)}
    updated = (node.target for node in nodes if isinstance(node, ast.AugAssign))
    return names | {target.id for target in updated if isinstance(target, ast.Name)}


class Scope:
    """A `def` or a lambda."""

    def __init__(self, node: Definition, file: str) -> None:
        self.node = node
        self.file = file
        self.name = getattr(node, "name", "lambda")
        self.body: list[ast.stmt] = (
            [ast.copy_location(ast.Return(node.body), node.body)]
            if isinstance(node, ast.Lambda)
            else node.body
        )
        nodes = list(own_nodes(self.body))
        self.children: dict[ast.AST, Scope] = {
            each: Scope(each, file)
            for each in nodes
            if isinstance(each, ast.FunctionDef | ast.Lambda)
        }
        self.parameters = list(_parameters(node.args))
        self.globals = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
        nonlocals = {name for n in nodes if isinstance(n, ast.Nonlocal) for name in n.names}
        bindings = Counter([*(p.name for p in self.parameters), *bound_names(self.body)])
        self.locals = set(bindings) - nonlocals - self.globals

        children = self.children.values()
        inner_reads = {name for child in children for name in child.free}
        inner_writes = {name for child in children for name in child.free_written}
        self.captured = inner_reads & self.locals
        self.cells = inner_writes & self.locals  # shared with a function that assigns to them
        self.free_written: set[str] = (nonlocals | inner_writes) - self.locals
        used = _read_names(self.body) | inner_reads | nonlocals
        self.free: set[str] = used - self.locals - self.globals
        looped = bound_names(n for n in nodes if isinstance(n, ast.For | ast.While))
        self.rebound = {name for name, count in bindings.items() if count > 1} | set(looped)

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self)


def _parameters(args: ast.arguments) -> Iterator[Parameter]:
    groups = (
        (args.posonlyargs, Parameter.POSITIONAL_ONLY),
        (args.args, Parameter.POSITIONAL_OR_KEYWORD),
        ([args.vararg], Parameter.VAR_POSITIONAL),
        (args.kwonlyargs, Parameter.KEYWORD_ONLY),
        ([args.kwarg], Parameter.VAR_KEYWORD),
    )
    return (Parameter(arg.arg, kind) for group, kind in groups for arg in group if arg)


@dataclass(frozen=True, slots=True)
class _Exits:
    """What is live where `continue` and `break` lead."""

    on_continue: int = 0
    on_break: int = 0


class Liveness:
    """The locals that may yet be read at each point. Sets of them are bit masks."""

    def __init__(self, scope: Scope) -> None:
        self._bits = {name: 1 << k for k, name in enumerate(sorted(scope.locals))}
        self._always = self._mask(scope.captured)  # a closure may read them at any time
        self.after: dict[ast.AST, int] = {}  # for a jump, what is live at its target
        self.between_trips: dict[ast.AST, int] = {}  # for `while`, just after its test
        self.entering: dict[ast.AST, int] = {}  # the same, if another trip is sure to follow
        self._block(scope.body, 0, _Exits(), record=True)

    def holds(self, live: int, name: str) -> bool:
        return bool((live | self._always) & self._bits.get(name, 0))

    def _mask(self, names: Iterable[str]) -> int:
        return sum(self._bits.get(name, 0) for name in set(names))

    def _reads(self, *nodes: ast.AST) -> int:
        return self._mask(_read_names(nodes))

    def _kills(self, node: ast.AST) -> int:
        """What it surely assigns. `:=` is left out, since it may be skipped."""
        unsure = [n.target.id for n in own_nodes([node]) if isinstance(n, ast.NamedExpr)]
        return self._mask(bound_names([node])) & ~self._mask(unsure)

    def _block(self, body: Sequence[ast.stmt], live: int, exits: _Exits, record: bool) -> int:
        for statement in reversed(body):
            match statement:
                case ast.Break():
                    live = exits.on_break
                case ast.Continue():
                    live = exits.on_continue
                case ast.Return() | ast.Raise():
                    live = 0
            if record:
                self.after[statement] = live
            live = self._before(statement, live, exits, record)
        return live

    def _before(self, node: ast.stmt, live: int, exits: _Exits, record: bool) -> int:
        match node:
            case ast.If(test, body, orelse):
                then = self._block(body, live, exits, record)
                return self._reads(test) | then | self._block(orelse, live, exits, record)
            case ast.For() | ast.While():
                return self._before_loop(node, live, exits, record)
            case ast.AnnAssign(value=None):
                return live
        return live & ~self._kills(node) | self._reads(node)

    def _before_loop(
        self, node: ast.For | ast.While, live: int, exits: _Exits, record: bool
    ) -> int:
        # What a trip reads before assigning does not depend on later trips: one pass finds it.
        finished = self._block(node.orelse, live, exits, record)
        tested = self._reads(node.test) if isinstance(node, ast.While) else 0
        first_pass = self._block(node.body, tested, _Exits(tested, live), record=False)
        endless = isinstance(node, ast.While) and _is_always_true(node.test)
        between = self._before_trip(node, first_pass) | (0 if endless else finished)
        head = between | tested
        if record:
            self.between_trips[node] = between
            entering = self._block(node.body, head, _Exits(head, live), record=True)
            self.entering[node] = self._before_trip(node, entering)
        return head | self._reads(node.iter) if isinstance(node, ast.For) else head

    def _before_trip(self, node: ast.For | ast.While, in_body: int) -> int:
        if isinstance(node, ast.While):
            return in_body
        return in_body & ~self._kills(node.target) | self._reads(node.target)


def _is_always_true(test: ast.expr) -> bool:
    return isinstance(test, ast.Constant) and bool(test.value)
