"""Compiled functions as PyTorch operators."""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from retrograd.interop.operators import Foreign, Operator, Stamper
from retrograd.interop.templates import Spec, assembled
from retrograd.trees.sorts import copy_with, map_leaves
from retrograd.trees.subclasses import require_plain_array

__all__ = ["wrap"]

_NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float32 float64"
_TO_NUMPY = {getattr(torch, name): np.dtype(name) for name in _NAMES.split()}
_TO_TORCH = {dtype: own for own, dtype in _TO_NUMPY.items()}
_SYMBOLIC = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_PLAIN = torch.Tensor, torch.nn.Parameter

# A graph can hold only plain data, so it names its operators. They live as long as it may.
_in_graphs: dict[str, Operator] = {}


class TorchOperator(Foreign):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)

        # Dynamo must not trace the compiler. It leaves this call to the next stage, which runs it
        # on stand-in tensors and records just the `retrograd::apply` that comes of it.
        @torch.compiler.allow_in_graph
        def opaque(*args: Any, **keywords: Any) -> Any:
            return self._call(args, keywords)

        self._opaque = opaque

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._opaque(*args, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return TorchOperator, (self._compiled,)

    @torch.compiler.disable  # for when the graph breaks here
    def _call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        args, keywords = map_leaves((args, keywords), _concrete, _rebuilt)
        operator, tensors = self._operator(args, keywords, torch.Tensor)
        kind = operator.structure(_specs(tensors))
        stamp = _Apply.apply(Stamper(operator.template), *tensors)
        return assembled(kind, _Apply.apply(operator, *tensors, *stamp), torch.complex)


def wrap(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` as a pure function of tensors, for autograd, `torch.func` and `torch.compile`.

    >>> import torch
    >>> cube = rg.interop.torch.wrap(lambda x: x**3)
    >>> x = torch.tensor([1.0, 2.0], requires_grad=True)
    >>> cube(x).sum().backward()
    >>> x.grad
    tensor([ 3., 12.])
    """
    return TorchOperator(f)


def _concrete(value: Any) -> Any:
    """A symbolic number's value, which makes the graph depend on it. An ndarray as a tensor.

    That is a copy, since autograd would not notice a change to the ndarray.
    """
    if isinstance(value, np.ndarray):
        require_plain_array(value)
        return torch.from_numpy(value.astype(value.dtype.newbyteorder("="), order="C"))
    cast = _SYMBOLIC.get(type(value))
    return cast(value) if cast else value


def _rebuilt(container: Any, items: list[Any]) -> Any:
    is_complex_array = isinstance(container, np.ndarray)
    return torch.complex(*items) if is_complex_array else copy_with(container, items)


class _Apply(torch.autograd.Function):
    @staticmethod
    def forward(operator: Operator, *operands: Any) -> tuple[Any, ...]:
        # A tracer cannot see NumPy at work, and would take the results for constants.
        if get_proxy_mode() or any(type(each) not in _PLAIN for each in operands):
            return tuple(_in_graph(_name_for(operator), list(operands)))
        return tuple(_evaluate(operator, operands))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.operator, *operands = inputs
        ctx.floats = [k for k, each in enumerate(output) if each.is_floating_point()]
        ctx.count = len(output)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*operands)
        ctx.save_for_forward(*operands)

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
        wrt = [k for k, needed in enumerate(ctx.needs_input_grad[1:]) if needed]
        outputs = [k for k in ctx.floats if seeds[k] is not None]
        found = _derive(ctx, True, wrt, outputs, seeds)
        return None, *map(found.get, range(len(ctx.needs_input_grad) - 1))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        wrt = [
            k for k, each in enumerate(tangents) if each is not None and each.is_floating_point()
        ]
        return tuple(map(_derive(ctx, False, wrt, ctx.floats, tangents).get, range(ctx.count)))

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], operator: Operator, *operands: Any) -> Any:
        size = int(info.batch_size)
        leading = [
            each.expand(size, *each.shape) if axis is None else each.movedim(axis, 0)
            for each, axis in zip(operands, axes[1:], strict=True)
        ]
        return _Apply.apply(operator.batched(size), *leading), 0


@torch.compiler.disable
def _derive(
    ctx: Any, reverse: bool, wrt: Sequence[int], outputs: Sequence[int], incoming: Sequence[Any]
) -> dict[int, Any]:
    if not (wrt and outputs):
        return {}
    derived = ctx.operator.derived(reverse, wrt, outputs)
    last = derived.derivatives[-1]
    found = _Apply.apply(derived, *ctx.saved_tensors, *(incoming[k] for k in last.incoming))
    return dict(zip(last.outgoing, found, strict=True))


def _evaluate(operator: Operator, operands: Sequence[Any]) -> list[Any]:
    plain = (each.detach().resolve_neg() for each in operands)
    results = operator(*(each if each.is_cuda else each.numpy() for each in plain))
    return [torch.as_tensor(each, device=_device_of(operands)) for each in results]


def _device_of(operands: Sequence[Any]) -> Any:
    return next((each.device for each in operands if each.is_cuda), "cpu")


def _specs(tensors: Sequence[Any]) -> list[Spec]:
    for each in tensors:
        is_reachable = each.device.type in ("cpu", "cuda") and each.layout == torch.strided
        if not is_reachable or each.dtype not in _TO_NUMPY:
            raise TypeError(
                f"a {each.layout} tensor of {each.dtype} on {each.device} is not supported;"
                " pass a dense CPU or CUDA tensor of float64, float32, a complex type of those,"
                " an integer type or bool"
            )
    return [Spec(tuple(map(int, each.shape)), _TO_NUMPY[each.dtype]) for each in tensors]


def _name_for(operator: Operator) -> str:
    """It is unique among processes, because a graph may be saved, or cached by its text."""
    _in_graphs[name := uuid4().hex] = operator
    return name


def _named(name: str) -> Operator:
    if name not in _in_graphs:
        raise RuntimeError(
            "this graph calls a retrograd operator of another process, which a saved program does"
            " not hold; pickle the module instead, and export it where it is to run"
        )
    return _in_graphs[name]


@torch.library.custom_op("retrograd::apply", mutates_args=())
def _in_graph(name: str, operands: list[torch.Tensor]) -> list[torch.Tensor]:
    return _evaluate(_named(name), operands)


@_in_graph.register_fake
def _results(name: str, operands: list[torch.Tensor]) -> list[torch.Tensor]:
    def extent(known: int | None) -> Any:
        return torch.library.get_ctx().new_dynamic_size() if known is None else known

    device = _device_of(operands)
    return [
        torch.empty(list(map(extent, spec.shape)), dtype=_TO_TORCH[spec.dtype], device=device)
        for spec in _named(name).results(_specs(operands))
    ]
