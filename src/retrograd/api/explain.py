"""A report on what the compiler made of a function, or of its gradient."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from retrograd.api import fallback
from retrograd.compiler.options import Options, options_for
from retrograd.compiler.pipeline import Compilation
from retrograd.dispatch.budget import output_shapes
from retrograd.dispatch.call import Call
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.dispatch.eager import EagerCall
from retrograd.dispatch.reverse import run_gradient
from retrograd.dispatch.values import as_arrays, as_operands
from retrograd.interpreted.call import InterpretedCall
from retrograd.interpreted.runs import is_library, survey
from retrograd.language.errors import CompileError, RaceError
from retrograd.language.position import NOWHERE, Position
from retrograd.language.transforms import Argnums
from retrograd.report.interpreted import InterpretedReport
from retrograd.report.summary import Report
from retrograd.runtime.cuda.gpu import NoGpu
from retrograd.transforms.selection import select_arguments, select_result


def explain(
    f: Callable[..., Any], *args: Any, argnums: Argnums | None = None, **options: Any
) -> Report | InterpretedReport:
    """A report on `f` for these arguments, or on its gradient if `argnums` is given.

    To measure its tapes, a gradient is run once, on copies. `args` are left untouched.
    """
    chosen = options_for(f, options)
    name = getattr(f, "__name__", repr(f))
    try:
        call = dispatcher_for(f, chosen).prepare(args, {})
    except CompileError as error:
        may_interpret = fallback.may_fall_back(f, dispatcher_for(f, chosen))
        if argnums is None or isinstance(error, RaceError) or not may_interpret:
            raise
        errors = [error, *_obstacles(f, args, argnums, chosen)]
        return InterpretedReport(
            f"The gradient of {name}", zip(map(_own_line, errors), errors, strict=True)
        )
    except NoGpu:  # the same code, which the simulator can run to measure it
        call = dispatcher_for(f, replace(chosen, device="cuda-sim")).prepare(args, {})
    if argnums is None:
        return Report(name, call.variant().compilation, 0)
    return Report(f"The gradient of {name}", *_measured_gradient(call, argnums))


def _own_line(error: CompileError) -> Position:
    return next((at for at in error.positions if not is_library(at.file)), NOWHERE)


def _obstacles(f: Any, args: tuple[Any, ...], argnums: Argnums, options: Options) -> list[Any]:
    """The first in each function that a run enters."""
    errors: dict[Any, Any] = {}
    token = survey.set(errors)
    try:
        select_result(InterpretedCall(f, deepcopy(args), {}, argnums, 1, options))
    finally:
        survey.reset(token)
    return list(filter(None, errors.values()))


def _measured_gradient(call: Call, argnums: Argnums) -> tuple[Compilation, int]:
    call.journal.mute()
    eager = EagerCall(call)
    inputs, output = select_arguments(eager, argnums), select_result(eager)
    zeros = map(np.zeros, output_shapes(eager.varying(inputs), output))
    seeds = as_operands(as_arrays(list(zeros), output.types), output.types)
    variant, results = run_gradient(call.dry_run(), inputs, output, seeds, measured=True)
    return variant.compilation, results[-1]
