"""Generator expressions and list comprehensions, rewritten as the loops that they stand for.

A generator is only ever the argument of a call, so it is kept as its syntax until the callee
says what to do with each item. That gives a small function, which is translated in place.
A short list of known length is made item by item, so that it can be held as its items.
"""

import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeGuard

from retrograd.frontend.core.branches import speculating
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import items_of
from retrograd.frontend.core.values import (
    Closure,
    Compound,
    Function,
    Object,
    has_sort,
    literal,
    tuple_of,
)
from retrograd.frontend.objects.closures import freeze
from retrograd.frontend.objects.columns import new_container, sized_list
from retrograd.frontend.objects.exports import LONGEST_HELD
from retrograd.frontend.objects.iterators import Generator, Suspended, small_length, unpack
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.containers import growing_copy, list_origin, make_list
from retrograd.frontend.source.scopes import Scope
from retrograd.ir import ops
from retrograd.ir.nodes import Const, const
from retrograd.language.errors import CompileError
from retrograd.library.python import containers, iteration
from retrograd.trees.kinds import NONE, Static


@dataclass(frozen=True, slots=True)
class Consumer:
    """Source that uses each `_item` of a generator. `_total` starts as a given value."""

    each: str
    end: str = "return _total"
    helpers: Mapping[str, Object] = field(default_factory=dict)  # more names that it may use


_COLLECT = Consumer("_total = (*_total, _item)")


def comprehension(frame: Frame, node: ast.GeneratorExp | ast.ListComp, first: Object) -> Object:
    """`first` is what the outermost `for` runs over, which Python evaluates at once."""
    if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
        raise frame.refusal("`:=` is not supported in a comprehension", "write a `for` loop")
    function = Compound(Function(Scope(_as_function(node, _COLLECT), frame.scope.file)), ())
    generator = freeze(frame, Compound(Generator(node, frame.in_library), (first, function)))
    if isinstance(node, ast.GeneratorExp):
        return generator
    return list_of(frame, generator)


def list_of(frame: Frame, iterable: Object) -> Object:
    """What `list` gives."""
    source, node = iterable, None
    if is_generator(iterable) and isinstance(iterable.sort, Generator):
        source, node = iterable.items[0], iterable.sort.node
        if any(isinstance(each, ast.Lambda) for each in ast.walk(node.elt)):
            # They would not share the loop variable, as they do in Python.
            raise frame.refusal("a comprehension cannot collect lambdas", "write the list out")
    origin = list_origin(frame)
    items = None if is_lazy(source) else items_of(frame, source)
    count = frame.b.emit(ops.MAX, items.count, 0) if items else None
    is_short = isinstance(count, Const) and count.value <= LONGEST_HELD
    if items and isinstance(count, Const) and (is_short or items.unroll):
        with suppress(CompileError), speculating(frame):
            return make_list(frame, all_items(frame, iterable))
    is_mapped = node is not None and len(node.generators) == 1 and not node.generators[0].ifs
    if items and count and is_mapped and not items.growing and is_generator(iterable):
        made = sized_list(frame, origin, count)
        helpers: dict[str, Object] = {"_list": made}
        consume(
            frame,
            iterable,
            Consumer("_list._put(_total, _item); _total += 1", helpers=helpers),
            literal(0),
        )
        return made
    if not is_generator(iterable):
        return growing_copy(frame, iterable, origin)
    made = new_container(frame, containers.List, origin)
    consume(frame, iterable, Consumer("_total.append(_item)"), made)
    return made


def is_lazy(value: Object) -> bool:
    """Whether it is code that must run to give its items."""
    return has_sort(value, Generator | Suspended)


def as_suspended(generator: Compound) -> Compound:
    """A generator expression as the call of a generator function."""
    sort, (first, function) = generator.sort, generator.items
    assert isinstance(sort, Generator)
    assert isinstance(function, Compound) and isinstance(function.sort, Closure)
    scope = Scope(
        _as_function(sort.node, Consumer("yield _item", "pass")), function.sort.scope.file
    )
    suspended = Suspended(replace(function.sort, scope=scope), sort.in_library)
    return Compound(suspended, (*function.items, first, NONE))


def is_generator(value: Object) -> TypeGuard[Compound]:
    return has_sort(value, Generator)


def all_items(frame: Frame, iterable: Object) -> list[Object]:
    """The items of something whose length is a constant."""
    if has_sort(iterable, Suspended):
        return unpack(frame, call(frame, Static(iteration.collected), [iterable]))
    if not is_generator(iterable):
        return unpack(frame, iterable)
    assert isinstance(iterable.sort, Generator)
    if any(isinstance(node, ast.Lambda) for node in ast.walk(iterable.sort.node)):
        # Each item is made by a call of its own, so lambdas would not share the loop variable.
        raise frame.refusal("a comprehension cannot collect lambdas", "write the tuple out")
    first, function = iterable.items
    source = items_of(frame, first)
    items: list[Object] = []
    with frame.session.limits.unrolling(count := small_length(frame, first)):
        for position in range(count):
            one = Compound(iterable.sort, (tuple_of([source.item(const(position))]), function))
            items += unpack(frame, consume(frame, one, _COLLECT, tuple_of(())))
    return items


def consume(frame: Frame, generator: Compound, consumer: Consumer, start: Object) -> Object:
    sort, (first, function) = generator.sort, generator.items
    assert isinstance(sort, Generator)
    assert isinstance(function, Compound) and isinstance(function.sort, Closure)
    scope = Scope(_as_function(sort.node, consumer), function.sort.scope.file)
    values = [*function.items, first, start, *consumer.helpers.values()]
    result = frame.functions.inline(
        frame, replace(function.sort, scope=scope), values, sort.in_library
    )
    return frame.settled(result, "what this comprehension builds")


def _as_function(node: ast.GeneratorExp | ast.ListComp, consumer: Consumer) -> ast.FunctionDef:
    def parsed(source: str) -> list[ast.stmt]:
        tree = ast.parse(source)
        for each in ast.walk(tree):
            ast.copy_location(each, node)
        return tree.body

    body = [ast.Assign([ast.Name("_item", ast.Store())], node.elt), *parsed(consumer.each)]
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        source = ast.Name("_first", ast.Load()) if clause is node.generators[0] else clause.iter
        body = [ast.For(clause.target, source, body, [])]
    (function,) = parsed(f"def comprehension(_first, _total, {', '.join(consumer.helpers)}): pass")
    assert isinstance(function, ast.FunctionDef)
    function.body = [*body, *parsed(consumer.end)]
    return ast.fix_missing_locations(function)
