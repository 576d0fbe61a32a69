"""What a shortcut runs once its tests pass: the code, and then the readers of its results."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from operator import itemgetter
from types import SimpleNamespace
from typing import Any, TypeAlias

from retrograd.autodiff.nested import Step
from retrograd.autodiff.reverse.driver import Taping
from retrograd.autodiff.reverse.metering import TapeOverflow
from retrograd.compiler.variants import Variant
from retrograd.dispatch.budget import budget_of
from retrograd.dispatch.call import Call
from retrograd.dispatch.derivatives.eager import EagerCall
from retrograd.dispatch.derivatives.reverse import unit_seed
from retrograd.dispatch.derivatives.values import PythonValues
from retrograd.dispatch.fast_path.unpacking import slot_of
from retrograd.dispatch.shadows import zeros_beside
from retrograd.ir.guesses import WrongGuess
from retrograd.transforms.derivatives import Request
from retrograd.transforms.selection import select_arguments, select_scalar_result
from retrograd.transforms.structure import derivative_of
from retrograd.trees.kinds import (
    ArrayKind,
    CompoundKind,
    Container,
    Kind,
    Listed,
    NumberKind,
    Static,
)
from retrograd.trees.sorts import TUPLE, InstanceSort, Sort
from retrograd.trees.walk import fold

# The first takes a call's leaves, and each later one the result of the one before.
Stages: TypeAlias = Sequence[Callable[..., Any]]


def value_stages(call: Call, the_long_way: Callable[..., Any]) -> Stages:
    """The stages of a call with no derivative."""
    known = call.specialisation
    if not (read := _reading(known.translation.result, count())):
        return [the_long_way]
    if not known.has_gradients:
        return [call.variant().function(), *read]
    variant = call.variant(inner=_plain_taping(call))
    return _first_attempt(call, variant, (), (), read, the_long_way)


def gradient_stages(call: Call, request: Request, the_long_way: Callable[..., Any]) -> Stages:
    """The stages of `grad` or `value_and_grad`."""
    eager, value = EagerCall(call), call.specialisation.translation.result
    inputs, output = (
        select_arguments(eager, request.argnums),
        select_scalar_result(eager, request.has_aux),
    )
    own = call.specialisation.translation.result_count
    if not (read_value := _reading(value, count())):
        return [the_long_way]
    read: Stages = derivative_of(_Readers(None), inputs.kind, count(own))
    if request.transform == "value_and_grad":
        read = [_joined(TUPLE, [read_value, read])]
    elif request.has_aux:
        assert isinstance(value, CompoundKind)
        read = [_joined(TUPLE, [read, _reading(value.items[1], count(1)) or ()])]
    variant = call.variant(Step(True, inputs.leaves, output.leaves, taping=_plain_taping(call)))
    return _first_attempt(call, variant, variant.shadowed[0], unit_seed(output), read, the_long_way)


def _plain_taping(call: Call) -> Taping:
    return Taping(budget=budget_of(call), guessing=call.specialisation.guessing)


def _first_attempt(
    call: Call,
    variant: Variant,
    shadowed: Sequence[int],
    seeds: Sequence[Any],
    read: Stages,
    the_long_way: Callable[..., Any],
) -> Stages:
    """Where a failed attempt leaves nothing to undo, go straight to the code."""
    known, function, answer = call.specialisation, variant.function(), _chained(*read)
    guessing = known.guessing

    def run(*leaves: Any) -> Any:
        if not known.over_budget and known.guessing == guessing:
            args = [*leaves]
            for k in shadowed:
                args.append(zeros_beside(leaves[k], leaves[k].shape, leaves[k].dtype))
            try:
                return answer(function(*args, *seeds))
            except (TapeOverflow, WrongGuess):
                pass
        return the_long_way(*leaves)

    return [the_long_way if known.written else run]


def _reading(kind: Kind, positions: Iterator[int]) -> Stages | None:
    """What makes a value from the results at these positions, if it needs nothing else."""

    def leaf(kind: Kind) -> Stages | None:
        match kind:
            case NumberKind(weak=True) | ArrayKind(listed=Listed.NO):
                return [itemgetter(next(positions))]
            case NumberKind():
                return [itemgetter(next(positions)), kind.type.dtype.type]
            case Static(known):
                return [lambda _: known]
        return None

    def node(kind: Container, items: list[Stages | None]) -> Stages | None:
        readers = [stages for stages in items if stages]
        is_whole = isinstance(kind, CompoundKind) and len(readers) == len(items)
        return [_joined(kind.sort, readers)] if is_whole else None

    return fold(kind, leaf, node)


class _Readers(PythonValues):
    """Builds, in place of a gradient, the stages that make it from the results."""

    none: Any = (lambda _: None,)

    def atom(self, kind: Kind, leaf: Any) -> Stages | None:
        return _reading(kind, iter([leaf]))

    def container(self, kind: Container, items: list[Stages]) -> Stages:
        return [_joined(kind.sort, items)]


def _chained(first: Callable[..., Any], second: Callable[..., Any] | None = None) -> Any:
    return first if second is None else lambda results: second(first(results))


def _joined(sort: Sort, items: Sequence[Stages]) -> Callable[..., Any]:
    readers = [_chained(*stages) for stages in items]
    if sort == TUPLE and len(readers) == 2:  # as a value and its gradient are
        first, second = readers
        return lambda results: (first(results), second(results))
    if isinstance(sort, InstanceSort) and not any(slot_of(sort.cls, name) for name in sort.names):
        new = (SimpleNamespace if issubclass(sort.cls, SimpleNamespace) else object).__new__
        fields = list(zip(sort.names, readers, strict=True))

        def build(results: Any) -> Any:
            state = (made := new(sort.cls)).__dict__
            for name, read in fields:
                state[name] = read(results)
            return made

        return build
    return lambda results: sort.build([read(results) for read in readers])
