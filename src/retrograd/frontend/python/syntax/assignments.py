"""The targets of `=`, of the augmented assignments, and of `del`.

a, *rest = v      ->      a = v[0]; rest = list(v[1:])
x[i] += y         ->      old = x[i]; old += y; x[i] = old, unless `old` is a view of `x`
"""

import ast
import operator
from collections.abc import Iterable
from functools import partial

from retrograd.analysis.aliases import base
from retrograd.frontend.arrays.assignment import update_all
from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Instance,
    NdArray,
    Object,
    class_of,
    has_sort,
    is_sequence,
    literal,
)
from retrograd.frontend.objects.closures import load_name, storable, store_name
from retrograd.frontend.objects.iterators import unpack
from retrograd.frontend.objects.unions import on_present
from retrograd.frontend.python.attributes import call_special, get_attribute, set_attribute
from retrograd.frontend.python.calls import call, kept
from retrograd.frontend.python.containers import changeable, delete_item, make_list
from retrograd.frontend.python.operators import (
    method_name,
    operate,
    store_item,
    subscript,
    update_list,
)
from retrograd.frontend.python.scalars.arithmetic import OPERATORS, on_elements
from retrograd.frontend.python.scalars.numba import as_declared
from retrograd.frontend.python.syntax.comprehensions import (
    is_generator,
    is_lazy,
    iterated,
    list_of,
)
from retrograd.frontend.python.syntax.expressions import (
    evaluate,
    evaluate_lazily,
)
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.ir.types import is_reference, leads_to
from retrograd.library.python import iteration
from retrograd.library.registry import overridden
from retrograd.trees.kinds import UNBOUND, Static
from retrograd.trees.sorts import SetSort


def delete(frame: Frame, target: ast.expr) -> None:
    if isinstance(target, ast.Name):
        store_name(frame, target.id, UNBOUND)
    elif isinstance(target, ast.Tuple | ast.List):
        for each in target.elts:
            delete(frame, each)
    elif isinstance(target, ast.Subscript):
        container, key = evaluate(frame, target.value), evaluate(frame, target.slice)
        on_present(frame, lambda each: delete_item(frame, each, key), container)
    else:
        raise frame.refusal("only names and items can be deleted", "assign None instead")


def assign(frame: Frame, target: ast.expr, value: Object) -> None:
    match target:
        case ast.Name(name):
            if not frame.in_library:
                value = kept(frame, value, frame.scope, name)
                if is_generator(value):  # it holds the values that its variables have now
                    storable(frame, value)
            store_name(frame, name, as_declared(frame, name, value))
        case ast.Attribute(owner, name):
            set_attribute(frame, evaluate(frame, owner), name, value)
        case ast.Subscript(container, key):
            store_item(frame, evaluate(frame, container), evaluate(frame, key), value)
        case ast.Starred(inner):
            assign(frame, inner, value)
        case ast.Tuple(targets) | ast.List(targets):
            for each, item in zip(targets, _distribute(frame, targets, value), strict=True):
                assign(frame, each, item)


def _distribute(frame: Frame, targets: list[ast.expr], value: Object) -> list[Object]:
    """One value for each target of an unpacking assignment."""
    star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is None:
        value = iterated(frame, value)
        known = list_of(frame, value) if is_lazy(value) else value
        return unpack(frame, known, len(targets))
    if not is_sequence(value := value if is_sequence(value) else list_of(frame, value)):
        counts = literal(star), literal(len(targets) - star - 1)
        before, rest, after = unpack(frame, call(frame, Static(iteration.parted), [value, *counts]))
        return [*unpack(frame, before, star), rest, *unpack(frame, after, len(targets) - star - 1)]
    items = value.items
    end = len(items) - (len(targets) - star - 1)
    if end < star:
        frame.fail(ValueError, f"not enough values to unpack, got {len(items)}")
    return [*items[:star], make_list(frame, items[star:end]), *items[end:]]


def update(frame: Frame, node: ast.AugAssign) -> None:
    def in_place(old: Object, operand: Object) -> Object:
        if class_of(old) is list:
            return update_list(frame, node.op, old, computed(frame, operand))
        if has_sort(old, SetSort) and class_of(old) is set:
            old = changeable(frame, old)
        if isinstance(node.op, ast.BitOr) and issubclass(class_of(old), dict):
            if not call_special(frame, "__ior__", old, operand):
                call(frame, get_attribute(frame, old, "update"), [operand])
            return old
        if overridden(frame, ast.AugAssign, [old, Static(type(node.op)), operand]):
            return old
        if isinstance(old, NdArray):
            return _update_array(frame, node.op, old, operand)
        special = call_special(frame, f"__i{method_name(node.op)}__", old, operand)
        return special or computed(frame, operate(frame, node.op, old, operand))

    def updated(old: Object) -> Object:
        return on_present(frame, in_place, old, evaluate_lazily(frame, node.value))

    match node.target:
        case ast.Name(name):
            store_name(frame, name, as_declared(frame, name, updated(load_name(frame, name))))
        case ast.Attribute(source, name):
            owner = evaluate(frame, source)
            set_attribute(frame, owner, name, updated(get_attribute(frame, owner, name)))
        case ast.Subscript(source, index):
            container, key = evaluate(frame, source), evaluate(frame, index)
            old = computed(frame, subscript(frame, container, key))
            start = len(emitted := frame.b.blocks[-1].ops)
            new = updated(old)
            is_in_place = new is old and isinstance(old, NdArray) and class_of(container) is list
            is_there = is_in_place and not _may_change(emitted[start:], container)
            if not (is_there or _is_view_of(container, old)):
                store_item(frame, container, key, new)


def _may_change(code: Iterable[Op], items: Object) -> bool:
    """As the operand of `rows[-1] += rows.pop()` does, so that the array must be stored back."""
    if not isinstance(items, Instance):
        return False

    def may_change(op: Op) -> bool:
        if op.code is ops.CALL:
            return any(leads_to(arg.type, items.value.type) for arg in op.args)
        if op.code is ops.STORE:
            return op.args[0].type == items.value.type or is_reference(op.args[1].type)
        return any(may_change(inner) for region in op.regions for inner in region.ops)

    return any(map(may_change, code))


def _update_array(frame: Frame, op: ast.operator, target: NdArray, operand: Object) -> Object:
    if type(op) not in OPERATORS:
        return call(frame, Static(operator.imatmul), [target, operand])
    update_all(frame, target, partial(on_elements, frame, OPERATORS[type(op)]), operand)
    return target


def _is_view_of(container: Object, item: Object) -> bool:
    arrays = [each.value for each in (container, item) if isinstance(each, NdArray)]
    return len(arrays) == 2 and base(arrays[0]) is base(arrays[1])
