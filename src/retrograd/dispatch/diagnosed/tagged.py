"""Runs a program in which every float has a tag."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from retrograd.backends.cpu import Function, compile_program
from retrograd.compiler.lock import compiling
from retrograd.dispatch.shadows import ARRAYS, with_copies
from retrograd.ir.nodes import Program
from retrograd.ir.types import dtype_of, holds_floats
from retrograd.trees.flatten import flatten


def copied(args: Sequence[Any]) -> list[Any]:
    """The same on the host, in new memory that overlaps as theirs does."""
    own = [np.asarray(each) if isinstance(each, ARRAYS) else each for each in args]
    arrays = [k for k, each in enumerate(own) if isinstance(each, np.ndarray)]
    return with_copies(own, arrays, flatten(tuple(own)).overlaps)


def machine_code(program: Program, strict_float: bool) -> Function:
    """It issues no warnings, which the call itself has done."""
    with compiling():
        function = compile_program(program, strict_float).function(program.entry)

    def quietly(*args: Any) -> tuple[Any, ...]:
        with warnings.catch_warnings(action="ignore"):
            return function(*args)

    return quietly


def tags_for(program: Program, args: Sequence[Any], tag: Callable[[int], Any]) -> dict[int, Any]:
    """For each of the untagged program's arguments that holds floats, by position."""
    found, twins = {}, copied(args)
    for k, param in enumerate(program.main.params):
        if holds_floats(param.type):
            floats = np.asarray(twins[k], dtype_of(param.type))
            found[k] = floats.view(f"i{floats.itemsize}")
            found[k][...] = 0
    for k, tags in found.items():  # apart, since arrays may overlap
        tags |= tag(k)
    return {k: x if isinstance(args[k], np.ndarray) else x.item() for k, x in found.items()}


def result_tags(program: Program, results: Sequence[Any]) -> dict[int, Any]:
    """By the position of each of the untagged program's results that holds floats."""
    yields = program.main.yields
    floats = [k for k, value in enumerate(yields) if holds_floats(value.type)]
    return dict(zip(floats, results[len(yields) :], strict=True))
