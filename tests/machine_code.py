"""Builds small IR programs, and compares their machine code with the interpreter."""

import copy

import numpy as np

from retrograd.backends.cpu import compile_program
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.interpreter import interpret
from retrograd.ir.nodes import Program
from retrograd.ir.types import F64, I64, Array
from retrograd.ir.verifier import verify
from retrograd.language.position import Position
from retrograd.runtime.memory import live_blocks

VECTOR = Array(F64, (None,))
INTEGERS = Array(I64, (None,))
HERE = Position(__file__, 1)


def function(types, body):
    """The region that `body(builder, *params)` emits and returns the results of."""
    b = Builder(types, HERE)
    return b.finish(body(b, *b.params) or ())


def program(types, body, **others):
    built = Program({"main": function(types, body), **others}, "main")
    verify(built)
    return built


def compiled(types, body, **others):
    return compile_program(program(types, body, **others)).function("main")


def launch(b, count, body):
    b.emit_all(ops.LAUNCH, count, regions=(b.region([I64], body, arm=False),))


def outcome(run, args):
    """The results or the error, and the arguments as the call leaves them."""
    args = copy.deepcopy(args)
    try:
        return copy.deepcopy(run(*args)), args
    except (ValueError, IndexError) as error:
        return (type(error), str(error)), args


def assert_agrees(built, *calls):
    """Each call ends as it does in the interpreter, and leaves no buffer behind."""
    run = compile_program(built).function("main")
    for args in calls:
        before = live_blocks()
        actual = outcome(run, args)
        assert live_blocks() == before
        np.testing.assert_equal(actual, outcome(lambda *xs: interpret(built, *xs), args))
