"""Generator expressions and list comprehensions, rewritten as the loops that they stand for.

A generator is only ever the argument of a call, so it is kept as its syntax until the callee
says what to do with each item. That gives a small function, which is translated in place.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field

from retrograd.frontend.closures import Closure, Function, freeze
from retrograd.frontend.frame import Frame
from retrograd.frontend.iteration import Generator, items_of, unpack
from retrograd.frontend.kinds import Static
from retrograd.frontend.scopes import Scope, bound_names
from retrograd.frontend.values import Compound, Object, tuple_of
from retrograd.ir.nodes import Const


@dataclass(frozen=True, slots=True)
class Consumer:
    """Source that uses each `_item` of a generator. `_total` starts as a given value."""

    each: str
    end: str = "return _total"
    helpers: Mapping[str, object] = field(default_factory=dict)  # the user may shadow builtins


_COLLECT = Consumer("_total = (*_total, _item)")


def comprehension(frame: Frame, node: ast.GeneratorExp | ast.ListComp, first: Object) -> Object:
    """`first` is what the outermost `for` runs over, which Python evaluates at once."""
    if bound_names([node]):
        raise frame.refusal("`:=` is not supported in a comprehension", "write a `for` loop")
    generator = Compound(Generator(node), (first,))
    if isinstance(node, ast.GeneratorExp):
        return generator
    return Compound(list, tuple(all_items(frame, generator)))


def is_generator(value: Object) -> bool:
    return isinstance(value, Compound) and isinstance(value.tag, Generator)


def all_items(frame: Frame, iterable: Object) -> list[Object]:
    """The items of something whose length is a constant."""
    if not (isinstance(iterable, Compound) and isinstance(iterable.tag, Generator)):
        return unpack(frame, iterable)
    if not isinstance(items_of(frame, iterable.items[0]).count, Const):
        raise frame.refusal(
            "a list or a tuple must have a length that is known when compiling",
            "fill an array in a loop, or pass a generator to sum, min, max, any or all",
        )
    items: list[Object] = []
    for item in unpack(frame, iterable.items[0]):
        made = consume(frame, Compound(iterable.tag, (tuple_of([item]),)), _COLLECT, tuple_of(()))
        items += unpack(frame, made)
    return items


def consume(frame: Frame, generator: Object, consumer: Consumer, start: Object) -> Object:
    assert isinstance(generator, Compound) and isinstance(generator.tag, Generator)
    scope = Scope(_as_function(generator.tag.node, consumer), frame.scope.file)
    closure = freeze(frame, Compound(Function(scope), ()))
    assert isinstance(closure, Compound) and isinstance(closure.tag, Closure)
    helpers = map(Static, consumer.helpers.values())
    values = [*closure.items, freeze(frame, generator.items[0]), start, *helpers]
    result = frame.translator.inline(frame, closure.tag, values, frame.in_library)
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
