"""Rewrites a function so that all which could meet a differentiated value passes through `hooks`.

a[i] * f(x.y) + 1   ->   formula.run(item(a, i), callee(f)(attribute(x, "y")), 1)

Lines, variables and frames stay as they were, so tracebacks and debuggers work. A function that is
defined inside is left alone until it is called, and so can still be compiled.
"""

import __future__

import ast
import copy
import inspect
from collections.abc import Iterable
from contextlib import suppress
from functools import wraps
from types import CodeType, FunctionType
from typing import Any, Protocol, cast

from retrograd.compiler.lock import compiling
from retrograd.frontend.source.definitions import find_definition, nested_code
from retrograd.interpreted.expressions import (
    is_arithmetic,
    steps_of,
)
from retrograd.language.errors import CompileError
from retrograd.language.transforms import F

_HOOKS = "\0hooks"  # a constant that stands for the module, so that no namespace gains a name
_SUSPENDS = inspect.CO_GENERATOR


class Sites(Protocol):
    """The objects that go with the user's own statements. Each is None where there is none."""

    def loop(self, node: Any) -> Any:
        """A `LoopSite`, if the loop may get compiled."""

    def iteration(self, node: Any) -> Any:
        """An `Iteration`, if the loop may deserve a warning."""

    def survey(self, node: Any) -> Any:
        """A `Survey`, if the statement is to be asked whether it compiles."""


def with_room(function: F) -> F:
    """For a walk that recurses on syntax, which a sum of 200 terms takes beyond Python's limit."""

    @wraps(function)
    def walk(*args: Any) -> Any:
        with suppress(RecursionError):
            return function(*args)
        with compiling():
            return function(*args)

    return cast(F, walk)


@with_room
def definition_of(function: FunctionType) -> Any:
    """A function's syntax tree, or None if its source is not to be had."""
    code = function.__code__
    plain = code.replace(co_flags=code.co_flags & ~_SUSPENDS)
    try:
        return find_definition(
            FunctionType(plain, function.__globals__, closure=function.__closure__)
        )
    except CompileError:
        return None


@with_room
def rewritten(code: CodeType, definition: Any, hooks: Any, sites: Sites | None) -> CodeType:
    """The code with its hooks. Its free variables are those of `code`, in the same order."""
    rewriter, node = _Rewriter(hooks, sites), copy.deepcopy(definition)
    if isinstance(node, ast.Lambda):
        node.body, statement = rewriter.visit(node.body), ast.Expr(node)
    else:
        node.body, node.decorator_list, statement = rewriter.block(node.body), [], node
        node.returns = None
    arguments = node.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = None
    node.name = "<rewritten>"  # so that its own name does not become one of its free variables
    module: Any = ast.parse(f"def outer({', '.join(code.co_freevars)}): pass")
    module.body[0].body = [ast.copy_location(statement, node)]
    compiled = compile(
        ast.fix_missing_locations(module), code.co_filename, "exec", _future(code), True
    )
    found = list(nested_code(compiled))[2]
    found = _linked(found, rewriter.constants, found.co_qualname, code.co_qualname)
    return found.replace(co_name=code.co_name)


@with_room
def rewritten_text(text: str, mode: str, hooks: Any) -> CodeType:
    """The code, with its hooks, of the text that `eval` or `exec` is given."""
    tree = ast.parse(text.strip() if mode == "eval" else text, "<string>", mode)
    tree = (rewriter := _Rewriter(hooks, None)).visit(tree)
    code: CodeType = compile(ast.fix_missing_locations(tree), "<string>", mode, dont_inherit=True)
    return _linked(code, rewriter.constants, "", "")


def _future(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


def _linked(code: CodeType, constants: dict[str, Any], old: str, new: str) -> CodeType:
    def link(each: Any) -> Any:
        if isinstance(each, CodeType):
            return _linked(each, constants, old, new)
        return constants.get(each, each) if type(each) is str else each

    name = code.co_qualname.replace(old, new, 1)
    return code.replace(co_consts=tuple(map(link, code.co_consts)), co_qualname=name)


def _hook(name: str, at: Any, *args: Any, on: str = _HOOKS) -> Any:
    given = [each if isinstance(each, ast.AST) else ast.Constant(each) for each in args]
    target = ast.Attribute(ast.Constant(on), name, ast.Load())
    # A method call takes the line on which its attribute ends.
    target.lineno = target.end_lineno = at.lineno
    target.col_offset = target.end_col_offset = at.col_offset
    return ast.copy_location(ast.Call(target, given, []), at)  # type: ignore[arg-type]


def _depth(target: Any) -> int:
    """How deeply an assignment unpacks."""
    is_nest = isinstance(target, ast.Tuple | ast.List)
    return 1 + max(map(_depth, target.elts), default=0) if is_nest else 0


def placed(text: str, at: Any) -> list[Any]:
    """Statements that have no lines of their own."""
    made = ast.parse(text).body
    for each in (part for statement in made for part in ast.walk(statement)):
        ast.copy_location(each, at)
    return made


class _Rewriter(ast.NodeTransformer):
    def __init__(self, hooks: Any, sites: Sites | None) -> None:
        self.constants: dict[str, Any] = {_HOOKS: hooks}
        self._hooks, self._sites = hooks, sites

    def _constant(self, value: Any) -> str:
        self.constants[key := f"\0constant {len(self.constants)}"] = value
        return key

    def block(self, statements: list[Any]) -> list[Any]:
        holder: Any = self.generic_visit(ast.Module(statements, []))
        return list(holder.body)

    def visit(self, node: Any) -> Any:
        survey = self._sites and isinstance(node, ast.stmt) and self._sites.survey(node)
        if not survey:
            return super().visit(node)
        asking = ast.copy_location(ast.Expr(_hook("ask", node, on=self._constant(survey))), node)
        found = super().visit(node)
        return [asking, *(found if isinstance(found, list) else [found])]

    def _later(self, node: Any) -> Any:
        node.args.defaults = list(map(self.visit, node.args.defaults))
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _later

    def visit_ClassDef(self, node: Any) -> Any:
        for each in node.body:
            if isinstance(each, ast.Assign | ast.AnnAssign) and each.value:
                each.value = self.visit(each.value)
            elif isinstance(each, ast.FunctionDef):
                self._later(each)
        return node

    def visit_match_case(self, node: Any) -> Any:
        node.guard, node.body = node.guard and self.visit(node.guard), self.block(node.body)
        return node

    def visit_AnnAssign(self, node: Any) -> Any:
        node.target, node.value = self.visit(node.target), node.value and self.visit(node.value)
        return node

    def visit_Call(self, node: Any) -> Any:
        called = node.func
        if isinstance(called, ast.Attribute):
            node.func = called.value
        self.generic_visit(node)
        if isinstance(called, ast.Attribute):
            node.func = _hook("method", node, node.func, called.attr)
        else:
            node.func = _hook("callee", node, node.func)
        return node

    def _formula(self, node: Any, is_in_place: bool = False) -> tuple[str, list[Any]]:
        operands, steps = steps_of(node)
        steps[-1] += (is_in_place,)
        return self._constant(self._hooks.formula(steps)), list(map(self.visit, operands))

    def visit_BinOp(self, node: Any) -> Any:
        formula, operands = self._formula(node)
        return _hook("run", node, *operands, on=formula)

    def visit_UnaryOp(self, node: Any) -> Any:
        if is_arithmetic(node):
            return self.visit_BinOp(node)
        self.generic_visit(node)
        node.operand = self._lifted(node.operand)
        return node

    def visit_Compare(self, node: Any) -> Any:
        self.generic_visit(node)
        if {ast.Is, ast.IsNot, ast.In, ast.NotIn}.isdisjoint(map(type, node.ops)):
            node.left, *node.comparators = map(self._lifted, (node.left, *node.comparators))
            return node
        # Identity matters to all but a container.
        others, last = [node.left, *node.comparators[:-1]], node.comparators[-1]
        node.left, *node.comparators = (_hook("lift", each, each) for each in others)
        is_container = isinstance(node.ops[-1], ast.In | ast.NotIn)
        node.comparators.append(self._lifted(last) if is_container else _hook("lift", last, last))
        return node

    def visit_withitem(self, node: Any) -> Any:
        self.generic_visit(node)
        node.context_expr = _hook("entered_context", node.context_expr, node.context_expr)
        return node

    def visit_FormattedValue(self, node: Any) -> Any:
        self.generic_visit(node)
        node.value = self._lifted(node.value)
        return node

    def _tested(self, node: Any) -> Any:
        self.generic_visit(node)
        node.test = self._truth(node.test)
        return node

    visit_If = visit_IfExp = visit_Assert = _tested

    def _truth(self, node: Any) -> Any:
        if not isinstance(node, ast.BoolOp):
            return self._lifted(node)
        node.values = list(map(self._truth, node.values))
        return node

    def _lifted(self, node: Any) -> Any:
        is_new = isinstance(node, ast.Constant | ast.Compare | ast.UnaryOp)
        return node if is_new else _hook("seen", node, node)

    def visit_Attribute(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _hook("attribute", node, node.value, node.attr)
        if isinstance(node.ctx, ast.Store):
            node.value = _hook("Attributes", node, node.value)
        return node

    def visit_Subscript(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _hook("item", node, node.value, self._key(node.slice))
        if isinstance(node.ctx, ast.Store):
            node.value = _hook("items", node, node.value)
        return node

    def _owner(self, target: Any) -> Any:
        """The object that an assignment stores into: `a` in `a[i] = x`."""
        match target:
            case ast.Subscript(ast.Attribute(whole, "real" | "imag" as name)):
                return _hook("part", target, self.visit(whole), name)
        return self.visit(target.value)

    def _key(self, node: Any) -> Any:
        if isinstance(node, ast.Slice):
            return _hook("Slice", node, node.lower, node.upper, node.step)
        if isinstance(node, ast.Tuple):
            node.elts = list(map(self._key, node.elts))
        return node

    def visit_AugAssign(self, node: Any) -> Any:
        target = node.target
        old = ast.Name(target.id, ast.Load()) if isinstance(target, ast.Name) else ast.Constant(0)
        whole = ast.BinOp(ast.copy_location(old, target), node.op, node.value)
        formula, operands = self._formula(whole, True)
        if isinstance(target, ast.Name):
            value = _hook("run", node, *operands, on=formula)
            return ast.copy_location(ast.Assign([target], value), node)
        if isinstance(target, ast.Attribute):
            place = _hook("attribute_of", node, self.visit(target.value), target.attr)
        else:
            key = self._key(self.visit(target.slice))
            place = _hook("item_of", node, self._owner(target), key)
        run = _hook("run", node, on=formula).func
        return ast.copy_location(ast.Expr(_hook("update", node, place, run, *operands[1:])), node)

    def visit_Assign(self, node: Any) -> Any:
        if len(node.targets) == 1 and isinstance(
            target := node.targets[0], ast.Subscript | ast.Attribute
        ):
            given = self.visit(node.value), self._owner(target)
            if isinstance(target, ast.Attribute):
                store = _hook("put_attribute", node, *given, target.attr)
            else:
                store = _hook("put", node, *given, self._key(self.visit(target.slice)))
            return ast.copy_location(ast.Expr(store), node)
        depth = max(map(_depth, node.targets))
        is_swap = depth == 1 and isinstance(node.value, ast.Tuple)
        self.generic_visit(node)
        if depth and not is_swap:
            node.value = _hook("unpacked", node, node.value, depth)
        return node

    def visit_Starred(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _hook("iterable", node, node.value, 0)
        return node

    def visit_YieldFrom(self, node: Any) -> Any:
        node.value = _hook("iterable", node, self.visit(node.value), 0)
        return node

    def visit_comprehension(self, node: Any) -> Any:
        self.generic_visit(node)
        node.iter = _hook("iterable", node.iter, node.iter, _depth(node.target))
        return node

    def visit_For(self, node: Any) -> Any:
        site, before = self._sites and self._sites.loop(node), self._watched(node)
        depth, items = _depth(node.target), node.iter
        is_zipped = site and site.is_zipped
        if is_zipped:
            node.iter = ast.copy_location(ast.Tuple([items.func, *items.args], ast.Load()), items)
        self.generic_visit(node)
        if not site:
            node.iter = _hook("iterable", items, node.iter, depth)
            return [*before, node]
        start = _hook("trips", items, node.iter, depth, on=self._constant(site))
        node.iter = ast.copy_location(ast.Name(site.variable, ast.Load()), items)
        return [*before, *_stoppable(node, site, start, items)]

    def visit_While(self, node: Any) -> Any:
        site, before = self._sites and self._sites.loop(node), self._watched(node)
        test = self._tested(node).test
        if not site:
            return [*before, node]
        goes_on = placed(f"{site.variable}.goes_on()", test)[0].value
        node.test = ast.copy_location(ast.BoolOp(ast.And(), [goes_on, test]), test)
        return [
            *before,
            *_stoppable(node, site, _hook("laps", test, on=self._constant(site)), test),
        ]

    def _watched(self, node: Any) -> Iterable[Any]:
        """Have an iteration's telling values pass through a watch, and give what starts that."""
        if not (iteration := self._sites and self._sites.iteration(node)):
            return ()
        (start,) = placed(f"{iteration.variable} = 0", node)
        start.value = _hook("watch", node, on=self._constant(iteration))
        iteration.instrument(node)
        return (start,)


def _stoppable(loop: Any, site: Any, start: Any, at: Any) -> list[Any]:
    """A loop that may get hot is stopped by its site, which then runs the trips that remain.

    for i in r: ...   ->   for i in (trips := site.trips(r)): ...
                           if trips.is_due and trips.finish(): ... = trips.left
    """
    trips = site.variable
    text = f"{trips} = 0\nwhile True:\n pass\n if not {trips}.is_due: break\n if {trips}.finish():"
    text += f"\n  if {trips}.has_returned: return {trips}.result" * site.may_return
    for name in site.assigned:
        text += f"\n  if {name!r} in {trips}.left: {name} = {trips}.left[{name!r}]"
    first, again = placed(text + "\n  break", at)
    first.value, again.body[0] = start, loop
    return [first, again]
