"""A report on what the compiler made of a function, or of its gradient."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

from retrograd.api import fallback
from retrograd.compiler.options import Options, options_for
from retrograd.diagnosis.source import definition_of
from retrograd.dispatch.diagnosed.inspection import Inspection, profile_of_value
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.interpreted.call import InterpretedCall
from retrograd.interpreted.runs import is_library, survey
from retrograd.interpreted.watched.inspection import InterpretedInspection
from retrograd.language.errors import CompileError, RaceError
from retrograd.language.position import NOWHERE, Position
from retrograd.language.transforms import Argnums
from retrograd.report.interpreted import InterpretedReport
from retrograd.report.summary import Report
from retrograd.runtime.cuda.gpu import NoGpu
from retrograd.transforms.selection import select_result


def explain(
    f: Callable[..., Any],
    *args: Any,
    argnums: Argnums | None = None,
    profile: bool = False,
    **options: Any,
) -> Report | InterpretedReport:
    """A report on `f` for these arguments, or on its gradient if `argnums` is given.

    To measure its tapes, a gradient is run, on copies. `args` are left untouched. With `profile`,
    the call is repeated for about two seconds, to find the time that each line takes.

    >>> def staircase(x):
    ...     return 2.0 * int(x)
    >>> rg.explain(staircase, 1.5, argnums=0).cautions[0].text
    'return 2.0 * int(x)'
    """
    chosen = replace(options_for(f, options), check_nans=False)
    name, definition = getattr(f, "__name__", repr(f)), definition_of(f)
    try:
        call = dispatcher_for(f, chosen).prepare(args, {})
    except CompileError as error:
        may_interpret = fallback.may_fall_back(f, dispatcher_for(f, chosen))
        if argnums is None or isinstance(error, RaceError) or not may_interpret:
            raise
        errors = [error, *_obstacles(f, args, argnums, chosen)]
        obstacles = zip(map(_own_line, errors), errors, strict=True)
        runs = InterpretedInspection(f, args, argnums, chosen, definition)
        lines = runs.profile() if profile else []
        return InterpretedReport(f"The gradient of {name}", obstacles, runs.cautions, lines)
    except NoGpu:  # the same code, which the simulator can run to measure it
        call = dispatcher_for(f, replace(chosen, device="cuda-sim")).prepare(args, {})
    if argnums is None:
        lines = profile_of_value(call, definition) if profile else []
        return Report(name, call.variant().compilation, 0, list, lines)
    run = Inspection(call, argnums, definition)
    lines, compiled = run.profile() if profile else [], run.variant.compilation
    return Report(f"The gradient of {name}", compiled, run.tape_bytes, run.cautions, lines)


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
