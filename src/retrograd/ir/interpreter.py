"""The reference semantics of the IR: slow, simple, and independent of every back end."""

import random
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Program, Region, Value
from retrograd.ir.types import Scalar, Type
from retrograd.language.errors import located


def interpret(
    program: Program, *args: Any, function: str | None = None, threads: int = 3
) -> tuple[Any, ...]:
    """Run a function, by default the entry. The chunks of a `launch` run in shuffled order."""
    with np.errstate(all="ignore"):
        return tuple(
            _Frame(program, threads).run(program.functions[function or program.entry], args)
        )


def _typed(value: Any, type: Type) -> Any:
    if not isinstance(type, Scalar):
        return value
    if type.lanes > 1:
        return np.broadcast_to(value, type.lanes).astype(type.dtype)
    return type.dtype.type(value)


def _fail(exception: type[BaseException], message: str, op: Op) -> None:
    if not issubclass(exception, Warning):
        raise exception(located(message, op.at))
    warnings.warn(located(message, op.at), exception, stacklevel=1)


class _Frame:
    def __init__(self, program: Program, threads: int) -> None:
        self.program = program
        self.threads = threads
        self.values: dict[Value, Any] = {}

    def read(self, values: Sequence[Value]) -> list[Any]:
        return [
            _typed(value.value, value.type) if isinstance(value, Const) else self.values[value]
            for value in values
        ]

    def write(self, values: Sequence[Value], contents: Sequence[Any]) -> None:
        for value, content in zip(values, contents, strict=True):
            self.values[value] = _typed(content, value.type)

    def run(self, region: Region, args: Sequence[Any] = ()) -> list[Any]:
        self.write(region.params, args)
        for op in region.ops:
            self.write(op.results, self.step(op, self.read(op.args)))
        return self.read(region.yields)

    def step(self, op: Op, args: list[Any]) -> Sequence[Any]:
        if op.code.evaluate is not None:
            result = op.code.evaluate(op, *args)
            return (result,) if op.results else ()
        match op.code:
            case ops.FOR:
                count, _, *state = args
                for trip in range(count):
                    state = self.run(op.regions[0], (trip, *state))
                return state
            case ops.WHILE:
                trips, (go, *state) = 0, args
                while go:
                    go, *state = self.run(op.regions[0], (trips, *state))
                    trips += 1
                return (trips, *state)
            case ops.IF:
                return self.run(op.regions[0 if args[0] else 1])
            case ops.CALL | ops.OPAQUE_CALL:
                callee = self.program.functions[op.attr.name]
                return _Frame(self.program, self.threads).run(callee, args)
            case ops.LAUNCH:
                self.launch(op.regions[0], max(int(args[0]), 0))
            case ops.THREAD_COUNT:
                return (self.threads,)
            case ops.CHECK:
                if not args[0]:
                    shown = (arg.item() for arg in args[1:])
                    _fail(op.attr.exception, op.attr.message.format(*shown), op)
            case ops.CHECK_INDEX:
                if not -args[1] <= args[0] < args[1]:
                    _fail(IndexError, ops.INDEX_FAILURE.format(*args, axis=op.attr), op)
            case ops.ITERATION:
                pass
            case _:
                raise NotImplementedError(f"`{op.code.name}` must be expanded before it can run")
        return ()

    def launch(self, body: Region, count: int) -> None:
        threads, self.threads = self.threads, 1
        failures: dict[int, Exception] = {}
        for chunk in random.Random(count).sample(range(count), count):
            try:
                self.run(body, (chunk,))
            except Exception as failure:
                failures[chunk] = failure
        self.threads = threads
        if failures:
            raise failures[min(failures)]
