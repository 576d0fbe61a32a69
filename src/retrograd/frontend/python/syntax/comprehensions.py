"""Generator expressions and list comprehensions, rewritten as the loops that they stand for.

A generator is used only once, so it is kept as its syntax until its one user gives it a *sink*,
which says what to do with each item. That makes a small function, which is translated in place:

    any(f(x) for x in xs)      ->      for x in xs:
                                           if f(x): return True

A short list of known length is made item by item, so that it can be held as its items.
"""

import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import TypeGuard

from retrograd.frontend.core.branches import speculating
from retrograd.frontend.core.frame import Frame, PathEnds
from retrograd.frontend.core.layouts import HELD
from retrograd.frontend.core.operations import items_of
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Function,
    Instance,
    Object,
    class_of,
    has_sort,
    literal,
    tuple_of,
)
from retrograd.frontend.objects.closures import freeze
from retrograd.frontend.objects.columns import new_container, sized_list
from retrograd.frontend.objects.exports import LONGEST_HELD
from retrograd.frontend.objects.iterators import Generator, Suspended, small_length, unpack
from retrograd.frontend.python.attributes import call_special, has_special
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.containers import growing_copy, list_origin, make_list
from retrograd.frontend.source.scopes import Scope, bound_names, own_nodes
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Value, const
from retrograd.language.errors import CompileError
from retrograd.library.python import containers, iteration
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.subclasses import is_ordinary


@dataclass(frozen=True, slots=True)
class Sink:
    """Source that uses each `_item` of a generator. `_total` starts as a given value."""

    each: str
    end: str = "return _total"
    helpers: Mapping[str, Object] = field(default_factory=dict)  # more names that it may use


_ALWAYS_COPIED, _CHEAP_ITEM = 8, 24  # items, and ops
_COLLECT = Sink("_total = (*_total, _item)")
_ONLY = Sink("return (_item,)", "")  # of a single trip, which then needs no loop


def comprehension(frame: Frame, node: ast.GeneratorExp | ast.ListComp, first: Object) -> Object:
    """`first` is what the outermost `for` runs over, which Python evaluates at once."""
    inside = set(ast.walk(node))
    if named := {each.target.id for each in inside if isinstance(each, ast.NamedExpr)}:
        others = (each for each in own_nodes(frame.scope.body) if each not in inside)
        used = {each.id for each in others if isinstance(each, ast.Name)} | frame.scope.captured
        if named & (used | {each.name for each in frame.scope.parameters}):
            message = "a name that `:=` assigns in a comprehension cannot be used outside it"
            raise frame.refusal(message, "write a `for` loop")
    first = iterated(frame, first)
    function = Compound(Function(_scope(node, _COLLECT, frame.scope.file)), ())
    generator = freeze(frame, Compound(Generator(node, frame.in_library), (first, function)))
    if isinstance(node, ast.GeneratorExp):
        return generator
    return list_of(frame, generator)


def iterated(frame: Frame, value: Object) -> Object:
    """What a loop runs over, once the value's own class has had its say."""
    if has_special(frame, value, "__iter__"):
        value = call_special(frame, "__iter__", value) or value
        if isinstance(value, Instance) and value.kind.cls is containers.Cursor:
            return call_special(frame, "__iter__", value) or value
        if has_special(frame, value, "__next__"):
            return call(frame, Static(iteration.drained), [value])
    elif is_ordinary(class_of(value)) and has_special(frame, value, "__getitem__"):
        return call(frame, Static(iteration.indexed), [value])
    return value


def list_of(frame: Frame, iterable: Object) -> Object:
    """What `list` gives."""
    source, node = iterable, None
    if is_generator(iterable) and isinstance(iterable.sort, Generator):
        source, node = iterable.items[0], iterable.sort.node
        _refuse_late_binding(frame, node)
    origin = list_origin(frame)
    items = None if is_lazy(source) else items_of(frame, source)
    count = frame.b.emit(ops.MAX, items.count, 0) if items else None
    is_mapped = node is not None and len(node.generators) == 1 and not node.generators[0].ifs
    is_mapped = is_mapped and items is not None and not items.growing
    if items and isinstance(count, Const) and (count.value <= LONGEST_HELD or items.unroll):
        may_loop = (
            is_mapped and not items.unroll and origin + HELD not in frame.session.layouts.promoted
        )
        if may_loop and _is_costly(frame, iterable, int(count.value)):
            with suppress(CompileError), speculating(frame):
                return _mapped(frame, iterable, origin, count)
        with suppress(CompileError), speculating(frame):
            return make_list(frame, all_items(frame, iterable))
    if count and is_mapped:
        return _mapped(frame, iterable, origin, count)
    if not is_generator(iterable):
        return growing_copy(frame, iterable, origin)
    made = new_container(frame, containers.List, origin)
    consume(frame, iterable, Sink("_total.append(_item)"), made)
    return made


def _mapped(frame: Frame, generator: Object, origin: str, count: Value) -> Instance:
    """By a loop that gives one item on each of so many trips."""
    assert is_generator(generator)
    made = sized_list(frame, origin, count)
    sink = Sink("_list._put(_total, _item); _total += 1", helpers={"_list": made})
    consume(frame, generator, sink, literal(0))
    return made


def _is_costly(frame: Frame, generator: Object, count: int) -> bool:
    """Whether so many copies of the code for one item would be much more than a loop.

    Arrays that one loop makes can become the rows of one array, so making any is costly.
    """
    assert is_generator(generator)
    if count <= _ALWAYS_COPIED:
        return False
    with (
        suppress(CompileError, PathEnds),
        speculating(frame),
        frame.b.inside(frame.b.block(conditional=True)) as block,
    ):
        _items_at(frame, generator, 0)
        code = block.close()
        run = [op for each in (code, *frame.functions.executed_by(code)) for op in each.walk()]
        return len(run) > _CHEAP_ITEM or any(op.code is ops.ALLOC and op.args for op in run)
    return False


def _refuse_late_binding(frame: Frame, node: ast.GeneratorExp | ast.ListComp) -> None:
    """Each item is made by a call of its own, so lambdas would not share the loop's variables."""
    targets = {name for clause in node.generators for name in bound_names([clause.target])}
    calls = [each for each in ast.walk(node.elt) if isinstance(each, ast.Call)]
    used_at_once = {arg for each in calls if _is_solver(frame, each.func) for arg in each.args}
    for each in (x for x in ast.walk(node.elt) if x not in used_at_once):
        if isinstance(each, ast.Lambda) and (shared := Scope(each, "").free & targets):
            raise frame.refusal(
                f"the lambdas of a comprehension would all see the last `{min(shared)}`",
                f"give each its own, as in `lambda x, {min(shared)}={min(shared)}: ...`",
            )


def _is_solver(frame: Frame, callee: ast.expr) -> bool:
    """Whether it names a function of `scipy.optimize`, none of which keeps its callback."""
    first, *rest = ast.unparse(callee).split(".")
    is_global = first not in frame.scope.locals and first not in frame.enclosing
    found = frame.function.__globals__.get(first) if is_global else None
    for name in rest:
        found = vars(found).get(name) if isinstance(found, ModuleType) else None
    return isinstance(found, FunctionType) and str(found.__module__).startswith("scipy.optimize.")


def is_lazy(value: Object) -> bool:
    """Whether it is code that must run to give its items."""
    return has_sort(value, Generator | Suspended)


def as_suspended(generator: Compound) -> Compound:
    """A generator expression as the call of a generator function."""
    sort, (first, function) = generator.sort, generator.items
    assert isinstance(sort, Generator)
    assert isinstance(function, Compound) and isinstance(function.sort, Closure)
    scope = _scope(sort.node, Sink("yield _item", "pass"), function.sort.scope.file)
    suspended = Suspended(replace(function.sort, scope=scope), sort.in_library)
    return Compound(suspended, (*function.items, first, NONE))


def is_generator(value: Object) -> TypeGuard[Compound]:
    return has_sort(value, Generator)


def all_items(frame: Frame, iterable: Object) -> list[Object]:
    """The items of something whose length is a constant."""
    if has_sort(iterable := iterated(frame, iterable), Suspended):
        return unpack(frame, call(frame, Static(iteration.collected), [iterable]))
    if not is_generator(iterable):
        return unpack(frame, iterable)
    assert isinstance(iterable.sort, Generator)
    _refuse_late_binding(frame, iterable.sort.node)
    with frame.session.limits.unrolling(count := small_length(frame, iterable.items[0])):
        return [item for k in range(count) for item in _items_at(frame, iterable, k)]


def _items_at(frame: Frame, generator: Compound, position: int) -> list[Object]:
    """Those that one trip of its outermost `for` gives."""
    first, function = generator.items
    one = generator.rebuild([tuple_of([items_of(frame, first).item(const(position))]), function])
    assert isinstance(generator.sort, Generator)
    clause, *others = generator.sort.node.generators
    sink = _COLLECT if others or clause.ifs else _ONLY
    return unpack(frame, consume(frame, one, sink, tuple_of(())))


def consume(frame: Frame, generator: Compound, sink: Sink, start: Object) -> Object:
    sort, (first, function) = generator.sort, generator.items
    assert isinstance(sort, Generator)
    assert isinstance(function, Compound) and isinstance(function.sort, Closure)
    scope = _scope(sort.node, sink, function.sort.scope.file)
    values = [*function.items, first, start, *sink.helpers.values()]
    result = frame.functions.inline(
        frame, replace(function.sort, scope=scope), values, sort.in_library
    )
    return frame.settled(result, "what this comprehension builds")


def _scope(node: ast.GeneratorExp | ast.ListComp, sink: Sink, file: str) -> Scope:
    return _as_function(node, sink.each, sink.end, ", ".join(sink.helpers), file)


@lru_cache(maxsize=1024)
def _as_function(
    node: ast.GeneratorExp | ast.ListComp, each: str, end: str, helpers: str, file: str
) -> Scope:
    def parsed(source: str) -> list[ast.stmt]:
        tree = ast.parse(source)
        for each in ast.walk(tree):
            ast.copy_location(each, node)
        return tree.body

    body = [ast.Assign([ast.Name("_item", ast.Store())], node.elt), *parsed(each)]
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        source = ast.Name("_first", ast.Load()) if clause is node.generators[0] else clause.iter
        if each == _ONLY.each:
            only = ast.Subscript(source, ast.Constant(0), ast.Load())
            body = [ast.Assign([clause.target], only), *body]
        else:
            body = [ast.For(clause.target, source, body, [])]
    (function,) = parsed(f"def comprehension(_first, _total, {helpers}): pass")
    assert isinstance(function, ast.FunctionDef)
    function.body = [*body, *parsed(end)]
    return Scope(ast.fix_missing_locations(function), file)
