"""Whole Jacobians and Hessians, computed in lanes and shaped result-then-argument."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from retrograd.api.forward import Pushforward
from retrograd.api.pullback import ReverseSweeps
from retrograd.api.selection import Selection, select_arguments, select_result
from retrograd.api.sparsity import Colouring
from retrograd.api.wrapper import Compiled
from retrograd.dispatch.call import Call
from retrograd.dispatch.lanes import WIDEST
from retrograd.ir.types import Array
from retrograd.language.transforms import MODES, Argnums, Differentiated, transform

Shapes = Sequence[tuple[int, ...]]


class Jacobian(Compiled, Differentiated):
    transform = "jacobian"

    def __init__(
        self,
        function: Callable[..., Any],
        argnums: Argnums,
        mode: str,
        sparsity: Any,
        options: dict[str, Any],
    ) -> None:
        if mode not in MODES:
            raise ValueError(f"unknown mode {mode!r}; the modes are {', '.join(MODES)}")
        super().__init__(function, options)
        self.argnums = argnums
        self.mode = mode
        self.colouring = None if sparsity is None else Colouring.best(sparsity, mode)

    def _run(self, call: Call) -> Any:
        inputs, output = select_arguments(call, self.argnums), select_result(call)
        if not output.leaves:
            raise TypeError("a Jacobian needs a result that holds floats")
        if self.colouring is not None:
            return self._sparse(call, inputs, output, self.colouring)
        shapes = call.shapes(inputs.leaves)
        if self._is_forward(call, _size(shapes), output):
            columns, _ = _columns(call, inputs, output, np.arange(_size(shapes)))
            blocks = [_by_argument(column, shapes) for column in columns]
        else:
            rows, result_shapes = _rows(call, inputs, output, None)
            blocks = [
                list(row)
                for row in zip(*(_split(each, result_shapes) for each in rows), strict=True)
            ]
        return output.shaped(inputs.shaped(block[()] for block in row) for row in blocks)

    def _is_forward(self, call: Call, columns: int, output: Selection) -> bool:
        if self.mode != "auto":
            return self.mode == "forward"
        if not any(isinstance(type, Array) for type in output.types):
            return columns <= len(output.leaves)
        return columns <= WIDEST or columns <= _size(output.result_shapes(call))

    def _sparse(
        self, call: Call, inputs: Selection, output: Selection, colouring: Colouring
    ) -> Any:
        compress = _columns if colouring.by_column else _rows
        columns = _size(call.shapes(inputs.leaves))
        colouring.require_shape(None, columns)
        parts, result_shapes = compress(call, inputs, output, colouring.colours)
        colouring.require_shape(_size(result_shapes), columns)
        flat = [part.reshape(len(part), math.prod(part.shape[1:])) for part in parts]
        return colouring.expand(np.concatenate(flat, axis=1))


class Hessian(Compiled, Differentiated):
    transform = "hessian"

    def __init__(
        self, function: Callable[..., Any], argnums: Argnums, options: dict[str, Any]
    ) -> None:
        super().__init__(function, options)
        self.argnums = argnums

    def _run(self, call: Call) -> Any:
        inputs, output = select_arguments(call, self.argnums), select_result(call)
        shapes, result_shapes = call.shapes(inputs.leaves), output.result_shapes(call)
        columns, count = _size(shapes), _size(result_shapes)
        if not count:
            raise TypeError("a Hessian needs a result that holds floats")
        seeds, tangents = (
            _basis(output, result_shapes, np.arange(count)),
            _basis(inputs, shapes, np.arange(columns)),
        )
        each_result = []
        for k in range(count):
            push = Pushforward(call, inputs, output, [seed[0, ...] for seed in seeds(k, k + 1)])
            each_result.append(push.run_all(tangents, columns, final=k == count - 1))
        push.finish()
        # By gradient leaf and then by tangent leaf: the result's elements, then their two shapes.
        blocks = [
            [
                np.stack(block)
                for block in zip(
                    *(_by_argument(each[i], shapes) for each in each_result), strict=True
                )
            ]
            for i in range(len(shapes))
        ]
        return output.shaped(
            inputs.shaped(
                inputs.shaped(_split(b, result_shapes)[leaf][()] for b in row) for row in blocks
            )
            for leaf in range(len(result_shapes))
        )


@transform
def jacobian(
    f: Callable[..., Any],
    argnums: Argnums = 0,
    mode: str = "auto",
    sparsity: Any = None,
    **options: Any,
) -> Callable[..., Any]:
    """The Jacobian of `f`. `mode` is "forward", "reverse", or "auto" to choose by the shapes.

    Given `sparsity`, a SciPy pattern that covers its nonzeros, columns that share no row share a
    lane, and the result is a sparse matrix over the flattened result and arguments.
    """
    return Jacobian(f, argnums, mode, sparsity, options)


@transform
def hessian(f: Callable[..., Any], argnums: Argnums = 0, **options: Any) -> Callable[..., Any]:
    """The second derivatives of `f`, by forward mode over reverse mode."""
    return Hessian(f, argnums, options)


def _size(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes))


def _split(batch: Any, shapes: Shapes) -> list[Any]:
    """Cut the leading axis into pieces of these shapes."""
    ends = list(accumulate(map(math.prod, shapes)))
    pieces = zip(np.split(batch, ends[:-1]), shapes, strict=True)
    return [piece.reshape(shape + batch.shape[1:]) for piece, shape in pieces]


def _by_argument(batch: Any, shapes: Shapes) -> list[Any]:
    """The same, with each piece's axes moved to the back."""
    pieces = zip(_split(batch, shapes), map(len, shapes), strict=True)
    return [np.moveaxis(piece, range(rank), range(-rank, 0)).copy() for piece, rank in pieces]


def _basis(selection: Selection, shapes: Shapes, colours: Any) -> Callable[[int, int], list[Any]]:
    """A batch whose k-th member is one at the elements of colour k."""

    def batch(start: int, stop: int) -> list[Any]:
        pieces = _split(colours[:, None] == np.arange(start, stop), shapes)
        return selection.typed([np.moveaxis(piece, -1, 0) for piece in pieces])

    return batch


def _columns(
    call: Call, inputs: Selection, output: Selection, colours: Any
) -> tuple[list[Any], Shapes]:
    push = Pushforward(call, inputs, output)
    basis = _basis(inputs, call.shapes(inputs.leaves), colours)
    columns = push.run_all(basis, colours.max(initial=-1) + 1)
    push.finish()
    return columns, [column.shape[1:] for column in columns]


def _rows(
    call: Call, inputs: Selection, output: Selection, colours: Any
) -> tuple[list[Any], Shapes]:
    sweeps = ReverseSweeps(call, inputs, output)
    shapes = sweeps.shapes
    colours = np.arange(_size(shapes)) if colours is None else np.resize(colours, _size(shapes))
    return sweeps.sweep_all(_basis(output, shapes, colours), colours.max(initial=-1) + 1), shapes
