"""A call that CPython makes, as the transforms see it."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np

from retrograd.compiler.options import Options
from retrograd.dispatch.binding import Binder
from retrograd.dispatch.derivatives.lanes import Batch, split_columns, split_rows
from retrograd.dispatch.derivatives.values import PythonValues, Shape
from retrograd.interpreted import hooks, polar, registry, runs
from retrograd.interpreted.adoption import give_back, is_poisoned, lift, poison
from retrograd.interpreted.boundary import Substitution, floats_in, kind_of
from retrograd.interpreted.calls import by_class
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.elementwise import is_complex
from retrograd.interpreted.graph import Array, is_active, node_of, plain
from retrograd.interpreted.places import outermost_first
from retrograd.interpreted.reach import reachable, reaches, release, released_whole, stripped
from retrograd.interpreted.runs import Run, refusal
from retrograd.interpreted.stores import assign
from retrograd.interpreted.sweeps import fresh, sweep, transposed, with_infinities_cancelled
from retrograd.language.errors import DerivativeWarning, located, warn
from retrograd.language.transforms import Argnums, Differentiated
from retrograd.transforms import derivatives
from retrograd.transforms.protocols import Differentiable, LinearMap, Selection
from retrograd.transforms.selection import select_arguments
from retrograd.trees.flatten import share_memory
from retrograd.trees.kinds import NONE, Container, Kind, Static, describe, leaf_types
from retrograd.trees.walk import nodes

Sweep = Callable[[Sequence[Any]], Sequence[Any]]

# A graph is millions of objects and no garbage, so while one grows the collector runs seldom.
_YOUNG_OBJECTS = 500_000
_thresholds = list(gc.get_threshold())

_UNSEEN = "code that the tier cannot follow used an array that differentiated values are stored in"
_UNSEEN_HINT = "pass that array, or a copy of it, to the code as an argument"


@contextmanager
def _running(options: Options, compiles: bool, order: int, roots: list[Any]) -> Iterator[Run]:
    """The context of a run. When the outermost ends, all that `roots` lead to is plain again."""
    registry.load()
    outer = runs.current.get()
    run = outer or Run(options, compiles)
    run.order += order
    token = runs.current.set(run)
    if not runs.everywhere:
        _thresholds[:] = gc.get_threshold()
        gc.set_threshold(_thresholds[0] and max(_thresholds[0], _YOUNG_OBJECTS))
    runs.everywhere.append(run)
    try:
        yield run
    except Exception as error:
        if run.refusal is None or error is run.refusal:
            raise
        raise run.refusal from None
    finally:
        run.order -= order
        runs.current.reset(token)
        runs.everywhere.remove(run)
        if not runs.everywhere:
            gc.set_threshold(*_thresholds)
        is_intact = bool(outer) or give_back(run.adopted)
        if not outer:
            release([*roots, *(function for function, *_ in run.functions.values())])
    if run.refusal:
        raise run.refusal
    if not is_intact:
        raise refusal(_UNSEEN, _UNSEEN_HINT)
    for at, doubt in () if outer else run.doubts.items():
        warn(DerivativeWarning(located(doubt, at)))


class _Values(PythonValues):
    def container(self, kind: Container, items: list[Any]) -> Any:
        if kind.sort.python_class is complex and any(map(is_active, items)):
            return items[0] + 1j * items[1]
        return super().container(kind, items)


class InterpretedCall(Differentiable[Any, Any]):
    """The call is made once, when its result is first asked for. So it is told its `argnums`."""

    values: _Values

    def __init__(
        self,
        function: Any,
        args: Sequence[Any],
        keywords: dict[str, Any],
        argnums: Argnums | None,
        order: int,
        options: Options,
        compiles: bool = True,
        announce: Callable[[], None] = lambda: None,
    ) -> None:
        self.function, self.values, self._announce = function, _Values(None), announce
        given, self.names = Binder(function)(tuple(args), keywords)
        self._given = dict(zip(self.names.all, map(lift, given), strict=True))
        self.running = partial(_running, options, compiles)
        self.is_nested, self._order = runs.current.get() is not None, order
        self.arguments, start = {}, 0
        for name, value in self._given.items():
            kind = kind_of(value, True) if _may_select(self.names.all, name, argnums) else NONE
            self.arguments |= {name: (kind, start)}
            start += len(leaf_types(kind))
        self._argnums = argnums
        self.inputs: list[Any] = []  # the node of each float leaf that is varied
        self.like: list[Any] = []  # its value
        self._arrays: list[tuple[str, Any, Any]] = []  # name, original, stand-in

    @property
    def result(self) -> Kind:
        return self._made[0]

    @property
    def outputs(self) -> list[Any]:
        return self._made[1]

    @property
    def returned(self) -> Any:
        return self._made[3]

    @cached_property
    def _made(self) -> tuple[Kind, list[Any], list[Any], Any]:
        """The result's kind, the nodes and the values of its float leaves, and the result."""
        chosen = select_arguments(self, self._argnums).argnums
        self._announce()
        given, substitution = dict(self._given), Substitution()
        returned: list[Any] = []
        roots = [self.function, *given.values(), returned]
        with self.running(self._order, roots):
            for name in map(str, chosen if isinstance(chosen, tuple) else (chosen,)):
                vary = partial(self._vary, name)
                given[name] = substitution.of(self.arguments[name][0], given[name], vary)
            keywords = {name: given.pop(name) for name in self.names.keywords}
            try:
                value = hooks.callee(self.function)(*given.values(), **keywords)
                leaves = list(floats_in(kind := kind_of(value), value))
                outputs, like = [node_of(polar.output(each)) for each in leaves], stripped(leaves)
                self._hidden = [
                    each for each in nodes(kind) if type(each) is Static and reaches(each.object)
                ]
                returned.append(substitution.original(value))
            finally:
                substitution.pass_back()
                self._restore_arrays()
        self._require_unaliased()
        if any(map(is_poisoned, like)):
            raise refusal(_UNSEEN, _UNSEEN_HINT)
        return kind, outputs, like, returned[0] if self.is_nested else released_whole(returned[0])

    def _vary(self, name: str, value: Any) -> Any:
        """The differentiated input that stands for a number or an array among the arguments."""
        value = lift(value)
        given = np.asarray(value) if type(value) is not Array and np.ndim(value) else value
        made = []
        for part in (given.real, given.imag) if is_complex(given) else (given,):
            own, node = fresh(part)
            made.append(own)
            self.inputs.append(node)
            self.like.append(plain(own))
        found = made[0] + 1j * made[1] if made[1:] else made[0]
        if type(found) is Array:
            self._arrays.append((name, value, found))
            found.buffer_.on_write = partial(self._before_writing, name, value)
            if type(value) is not Array:
                found.handle_ = value
                home = value.transpose(outermost_first(found.value_)) if found.window_ else value
                found.buffer_.home = home if home.flags.c_contiguous else None
        return found

    def _before_writing(self, name: str, array: Any) -> None:
        if not array.flags.writeable:
            raise ValueError(f"{name!r} is read-only, and the function writes to it")
        for other, value in self._given.items():
            arrays = (each for each in reachable([value]) if isinstance(each, np.ndarray))
            if other != name and any(share_memory(plain(each), plain(array)) for each in arrays):
                raise _ambiguous(name, repr(other))
        if sum(share_memory(plain(each[1]), plain(array)) for each in self._arrays) > 1:
            raise _ambiguous(name, "another of its own arrays")
        if type(array) is not Array:
            poison(array)  # a global may be the same memory

    def _restore_arrays(self) -> None:
        for _, original, own in self._arrays:
            if own.buffer_.written:
                assign(original, ..., own if self.is_nested else own.value_.reshape(original.shape))

    def _require_unaliased(self) -> None:
        for name, original, own in self._arrays:
            now, before = plain(lift(original)), own.value_
            if not (
                own.buffer_.written or np.all(now == before) or np.array_equal(now, before, True)
            ):
                raise _ambiguous(name, "another array")

    def _selected(self, output: Selection) -> tuple[list[Any], list[Any]]:
        """The nodes and the values of the leaves. A selection of the result is a prefix of it."""
        _, outputs, like, _ = self._made
        for part in nodes(output.kind):
            if any(part is each for each in self._hidden):
                message = f"the result holds differentiated values in {describe(part)}"
                raise refusal(message, "return numbers and arrays, in tuples, lists or dicts")
        return outputs[: len(output.leaves)], like[: len(output.leaves)]

    def gradient(self, inputs: Selection, output: Selection) -> tuple[Any, Sequence[Any]]:
        linear = self.linearise(inputs, output, True)
        return linear.finish(), linear.swept([np.ones_like(linear.incoming[0])[()]])

    def linearise(self, inputs: Selection, output: Selection, reverse: bool) -> _Map:
        outputs, like = self._selected(output)
        back = partial(sweep, outputs, inputs=self.inputs, deep=self.is_nested)
        if reverse:
            return _Map(self, inputs, output, True, lambda: back, like, self.like)
        return _Map(
            self, inputs, output, False, partial(self._forward, back, like), self.like, like
        )

    def _forward(self, back: Sweep, like: Sequence[Any]) -> Sweep:
        return transposed(lambda *seeds: back(seeds), like, self.is_nested)

    def curvature(self, inputs: Selection, output: Selection) -> _Curvature:
        outputs, like = self._selected(output)

        def of_gradient(seeds: Sequence[Any]) -> Sweep:
            gradient = list(map(node_of, sweep(outputs, seeds, self.inputs, deep=True)))
            return partial(sweep, gradient, inputs=self.inputs, deep=self.is_nested)

        return _Curvature(self, inputs, output, of_gradient, like)

    def size(self, selection: Selection, of_result: bool) -> int:
        like = self._selected(selection)[1] if of_result else self._made and self.like
        return sum(map(np.size, like))


def _may_select(names: Sequence[str], name: str, argnums: Argnums | None) -> bool:
    chosen = argnums if isinstance(argnums, tuple | list) else (argnums,)
    position = names.index(name)
    return any(each in chosen for each in (None, name, position, position - len(names)))


def _ambiguous(name: str, other: str) -> ValueError:
    return ValueError(
        f"the derivative by {name!r} is ambiguous: it overlaps {other}, and the function writes to"
        " one of them; pass a copy"
    )


class _Map(LinearMap[Any, Any]):
    values: _Values

    def __init__(
        self,
        call: InterpretedCall,
        inputs: Selection,
        output: Selection,
        reverse: bool,
        prepare: Callable[[], Sweep],
        incoming: Sequence[Any],
        outgoing: Sequence[Any],
    ) -> None:
        self.call, self.values, self.inputs, self.output = call, call.values, inputs, output
        self.reverse, self._prepare = reverse, prepare
        self.incoming, self.outgoing = incoming, outgoing
        self.shapes: list[Shape] = list(map(np.shape, incoming))
        self._types = (output if reverse else inputs).types

    @cached_property
    def _sweep(self) -> Sweep:
        return self._prepare()

    def swept(self, given: Sequence[Any]) -> list[Any]:
        """The derivatives from one sweep, each in new memory with its value's shape and dtype."""
        with self.call.running(0, []):
            seeds = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in given]
            run = partial(self._sweep, seeds)
            is_plain = self.reverse and not (self.call.is_nested or reaches(*seeds))
            found = with_infinities_cancelled(run) if is_plain else run()
            made = list(map(_delivered, found, self.outgoing))
        if any(is_poisoned(plain(each)) for each in made):
            raise refusal(_UNSEEN, _UNSEEN_HINT)
        return made if runs.current.get() else stripped(made)

    def apply(self, given: Sequence[Any], role: str, batched: bool) -> Sequence[Any]:
        checked = self.values.checked(stripped([*given]), self._types, self.shapes, role, batched)
        own = [
            asarray(x, y.dtype) if reaches(x) else y for x, y in zip(given, checked, strict=True)
        ]
        return self._stacks(Batch.stacked(own)) if batched else self.swept(own)

    def _stacks(self, batch: Batch) -> list[Any]:
        found = [self.swept([x[0] for x in batch.part(k, k + 1)]) for k in range(batch.count)]
        if not found:
            return [np.empty((0, *np.shape(x)), np.result_type(x)) for x in self.outgoing]
        return [asarray(list(column)) for column in zip(*found, strict=True)]

    def rows(self, colours: Any = None) -> list[Any]:
        """For each outgoing leaf, a derivative for each colour of the incoming elements."""
        return self._stacks(Batch.basis(self._types, self.shapes, colours))

    columns = rows

    def matrix(self) -> Sequence[Sequence[Any]]:
        if self.reverse:
            by_input = (split_rows(stack, self.shapes) for stack in self.rows())
            return [[block[()] for block in row] for row in zip(*by_input, strict=True)]
        return [[x[()] for x in split_columns(stack, self.shapes)] for stack in self.rows()]

    def finish(self) -> Any:
        return self.call._made[3]


def _delivered(found: Any, like: Any) -> Any:
    dtype = np.result_type(like)
    if isinstance(like, np.ndarray):
        return np.zeros(like.shape, dtype) if found is None else asarray(found).astype(dtype, "C")
    if is_active(found):
        return found
    return type(like)(0 if found is None else found)


class _Curvature(_Map):
    def __init__(
        self,
        call: InterpretedCall,
        inputs: Selection,
        output: Selection,
        of_gradient: Callable[[Sequence[Any]], Sweep],
        like: Sequence[Any],
    ) -> None:
        def prepare() -> Sweep:
            return call._forward(of_gradient([np.ones_like(x)[()] for x in like]), call.like)

        super().__init__(call, inputs, output, False, prepare, call.like, call.like)
        self._of_gradient, self._result_shapes = of_gradient, list(map(np.shape, like))

    def matrix(self) -> Sequence[Sequence[Any]]:
        seeds, call = Batch.basis(self.output.types, self._result_shapes), self.call
        if not seeds.count:
            raise TypeError("a Hessian needs a result that holds floats")
        found = []  # by element of the result, by leaf of the gradient, and by leaf of the inputs
        for k in range(seeds.count):
            prepare = partial(self._of_gradient, [x[0] for x in seeds.part(k, k + 1)])
            linear = _Map(call, self.inputs, self.inputs, True, prepare, call.like, call.like)
            found.append(linear.matrix())
        blocks = [
            [split_rows(asarray([*x]), self._result_shapes) for x in zip(*rows, strict=True)]
            for rows in zip(*found, strict=True)
        ]
        leaves = range(len(self._result_shapes))
        return [[block[leaf][()] for block in row] for leaf in leaves for row in blocks]


def order_of(transform: str) -> int:
    return 2 if transform in ("hessian", "hvp") else 1


def _differentiated(made: Any, /, *args: Any, **keywords: Any) -> Any:
    """A derivative inside another. Its own way of a call would not see adopted memory."""
    if not reaches(made, args, keywords):
        return made(*args, **keywords)
    run, request = runs.running(), derivatives.Request.of(made)
    if made.colouring is not None:
        raise refusal("a sparse Jacobian is differentiated again", "leave out its sparsity")
    options, order = run.options if run else Options(), order_of(request.transform)
    call = InterpretedCall(made.function, args, keywords, request.argnums, order, options)
    return derivatives.differentiate(call, request)


by_class[Differentiated] = _differentiated
