"""Which names a function binds and captures, and where each is still to be read."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from inspect import Parameter, Signature

from retrograd.frontend.source.definitions import Definition

OUTER = "<outer>"  # begins the names of a loop's variables, while a generator carries them
_NAMING = {ast.Name, ast.AugAssign, ast.NamedExpr, ast.FunctionDef, ast.ExceptHandler, ast.alias}


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that are evaluated in the scope of `roots`, so not the bodies of functions."""
    pending = list(roots)
    while pending:
        if isinstance(pending[-1], ast.Assign | ast.AugAssign):
            yield from _in_assignment(pending.pop())
            continue
        yield (node := pending.pop())
        if isinstance(node, ast.Name | ast.Constant):
            continue
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            pending += [*default_nodes(node).values(), *getattr(node, "decorator_list", ())]
        elif isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        else:
            pending += ast.iter_child_nodes(node)


@lru_cache(maxsize=1 << 14)
def _in_assignment(statement: ast.AST) -> list[ast.AST]:
    """Each loop around a statement asks for its nodes, and so does each analysis."""
    return [statement, *own_nodes(ast.iter_child_nodes(statement))]


def default_nodes(node: Definition) -> dict[str, ast.expr]:
    """The expressions for a function's defaults, by parameter."""
    args = node.args
    positional = [*args.posonlyargs, *args.args]
    pairs = [
        *zip(positional[len(positional) - len(args.defaults) :], args.defaults, strict=True),
        *zip(args.kwonlyargs, args.kw_defaults, strict=True),
    ]
    return {arg.arg: default for arg, default in pairs if default is not None}


@dataclass(frozen=True, slots=True)
class _Names:
    """The names in some code."""

    read: set[str]
    bound: list[str]  # once for each binding
    skippable: set[str]  # bound by `:=`, which a short circuit may pass over


def _names_in(nodes: Iterable[ast.AST]) -> _Names:
    names = _Names(set(), [], set())
    for node in nodes:
        if type(node) not in _NAMING:
            continue
        match node:
            case ast.Name(name, context):
                if not isinstance(context, ast.Store):
                    names.read.add(name)
                if not isinstance(context, ast.Load):
                    names.bound.append(name)
            case ast.AugAssign(ast.Name(name)):
                names.read.add(name)
            case ast.NamedExpr(ast.Name(name)):
                names.skippable.add(name)
            case ast.FunctionDef(name) | ast.ExceptHandler(_, str(name)):
                names.bound.append(name)
            case ast.alias(name, alias):
                names.bound.append(alias or name.partition(".")[0])
    return names


def bound_names(roots: Iterable[ast.AST]) -> list[str]:
    """The names that this code binds, once for each binding."""
    return _names_in(own_nodes(roots)).bound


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
        self.statements = sum(isinstance(each, ast.stmt) for each in nodes)
        self.parameters = list(_parameters(node.args))
        self.globals = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
        nonlocals = {name for n in nodes if isinstance(n, ast.Nonlocal) for name in n.names}
        names = _names_in(nodes)
        bindings = Counter([*(p.name for p in self.parameters), *names.bound])
        self.locals = set(bindings) - nonlocals - self.globals

        children = self.children.values()
        inner_reads = {name for child in children for name in child.free}
        inner_writes = {name for child in children for name in child.free_written}
        self.captured = inner_reads & self.locals
        if "super" in names.read and self.parameters:
            self.captured.add(self.parameters[0].name)
        self.is_generator = any(isinstance(each, ast.Yield) for each in nodes)
        has_cleanup = any(isinstance(each, ast.Try | ast.With) for each in nodes)
        self.outlives_return = has_cleanup or self.is_generator  # its variables may yet be read
        self.cells = inner_writes & self.locals  # shared with a function that assigns to them
        self.free_written: set[str] = (nonlocals | inner_writes) - self.locals
        used = names.read | inner_reads | nonlocals
        self.free: set[str] = used - self.locals - self.globals
        looped = bound_names(n for n in nodes if isinstance(n, ast.For | ast.While))
        self.rebound = {name for name, count in bindings.items() if count > 1} | set(looped)

    def is_read_once(self, name: str) -> bool:
        """Whether each value that this local is given is read at most once."""
        uses = [n for n in own_nodes(self.body) if isinstance(n, ast.Name) and n.id == name]
        reads = [each for each in uses if isinstance(each.ctx, ast.Load)]
        if name in self.captured or name not in self.locals or len(reads) != 1:
            return not reads and name in self.locals - self.captured
        is_parameter = any(each.name == name for each in self.parameters)
        blocks = [self.body] if is_parameter and uses == reads else []
        if len(uses) == 2 and not is_parameter:
            every = [self.body, *(b for n in own_nodes(self.body) for b in _blocks_of(n))]
            starts = ((b, k) for b in every for k, each in enumerate(b) if _assigns(each, name))
            blocks = [block[k + 1 :] for block, k in starts]
        return any(reads[0] in _run_once(block) for block in blocks)

    def may_repeat(self, name: str) -> bool:
        """Whether one run of the body may read this name more than once."""
        reads = [n for n in own_nodes(self.body) if isinstance(n, ast.Name) and n.id == name]
        return len(reads) > 1 or not set(reads) <= set(_run_once(self.body))

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.parameters)

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self)


def _blocks_of(node: ast.AST) -> list[list[ast.stmt]]:
    parts = (getattr(node, field, None) for field in ("body", "orelse", "finalbody"))
    return [part for part in parts if isinstance(part, list)]


def _assigns(statement: ast.stmt, name: str) -> bool:
    return isinstance(statement, ast.Assign) and name in bound_names(statement.targets)


def _run_once(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that no loop among `roots` repeats."""
    for node in roots:
        yield node
        if isinstance(node, ast.For):
            yield from _run_once([node.iter])
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            yield from _run_once([node.generators[0].iter])
        elif not isinstance(node, ast.While):
            yield from _run_once(ast.iter_child_nodes(node))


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
        self._effects: dict[ast.AST, tuple[int, int]] = {}
        self.after: dict[ast.AST, int] = {}  # for a jump, what is live at its target
        self.between_trips: dict[ast.AST, int] = {}  # for `while`, just after its test
        self.entering: dict[ast.AST, int] = {}  # the same, if another trip is sure to follow
        self._block(scope.body, 0, _Exits(), record=True)

    def holds(self, live: int, name: str) -> bool:
        return bool((live | self._always) & self._bits.get(name, 0)) or name.startswith(OUTER)

    def _mask(self, names: set[str]) -> int:
        return sum(self._bits.get(name, 0) for name in names)

    def _effect(self, node: ast.AST) -> tuple[int, int]:
        """What it may read, and what it surely assigns."""
        if node not in self._effects:
            names = _names_in(own_nodes([node]))
            assigned = set(names.bound) - names.skippable
            self._effects[node] = self._mask(names.read), self._mask(assigned)
        return self._effects[node]

    def _reads(self, node: ast.AST) -> int:
        return self._effect(node)[0]

    def _through(self, node: ast.AST, live: int) -> int:
        """What is live before straight-line code, given what is live after it."""
        read, assigned = self._effect(node)
        return live & ~assigned | read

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
            case ast.Try():
                return self._before_try(node, live, exits, record)
            case ast.With([item], body):
                inside = self._block(body, live, exits, record)
                if record:  # a generator may manage it, and then it is a loop of one trip
                    self.between_trips[node] = inside | live | exits.on_break
                return self._through(item, inside)
            case ast.AnnAssign(value=None):
                return live
        return self._through(node, live)

    def _before_try(self, node: ast.Try, live: int, exits: _Exits, record: bool) -> int:
        """An exception can begin anywhere, so what its handlers need is kept everywhere."""
        if node.finalbody:
            onward = live | exits.on_continue | exits.on_break
            self._always |= self._block(node.finalbody, onward, exits, record)
        for handler in node.handlers:
            self._always |= self._block(handler.body, live, exits, record)
            self._always |= self._reads(handler.type) if handler.type else 0
        return self._block(node.body, self._block(node.orelse, live, exits, record), exits, record)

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
        return in_body if isinstance(node, ast.While) else self._through(node.target, in_body)


def _is_always_true(test: ast.expr) -> bool:
    return isinstance(test, ast.Constant) and bool(test.value)
