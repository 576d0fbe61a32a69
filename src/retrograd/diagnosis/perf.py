"""Names compiled code for profilers outside the process, under CPython's own switch for that.

`perf` reads a map from addresses to names, which has each line and sweep. `py-spy` sees only
Python's frames, so each call passes through one that is named after the function.
"""

import os
import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from retrograd.backends.cpu import Function
from retrograd.diagnosis.line_table import LinedCode, Piece
from retrograd.diagnosis.source import function_around, users_lines
from retrograd.language.position import NOWHERE


def is_wanted() -> bool:
    return os.environ.get("PYTHONPERFSUPPORT", "0") not in ("", "0") or "perf" in sys._xoptions


def named_functions(pieces: Sequence[Piece]) -> dict[str, Function]:
    code = LinedCode(pieces)
    outermost = (own[-1] for op in pieces[-1].program.main.walk() if (own := users_lines(op.at)))
    title = f"retrograd::{function_around(next(outermost, NOWHERE))[0]}"
    names = [
        f"retrograd::{function_around(at)[0]} {at}{' reverse' * reverse}" if at.line else title
        for at, reverse in code.places
    ]
    runs = zip(code.starts[:-1].tolist(), code.starts[1:].tolist(), code.numbers, strict=False)
    lines = []
    for name, group in groupby(runs, lambda run: run[2] and names[run[2]]):
        starts, ends, _ = zip(*group, strict=True)
        if name:
            lines.append(f"{starts[0]:x} {ends[-1] - starts[0]:x} {name}\n")
    with open(f"/tmp/perf-{os.getpid()}.map", "a", opener=_private) as file:
        file.writelines(lines)
    return {name: _framed(each, title) for name, each in code.functions.items()}


def _private(path: str, flags: int) -> int:
    """The folder is everyone's, and perf fixes the name."""
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def _framed(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    def framed(*args: Any) -> Any:
        return function(*args)

    framed.__code__ = framed.__code__.replace(co_name=name, co_qualname=name)
    return framed
