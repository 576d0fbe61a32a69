"""Builds kernels in device form by hand, and has NVIDIA's assembler judge PTX."""

import os
import subprocess
import tempfile
from pathlib import Path

from machine_code import program

from retrograd.backends.cuda import compile_for_device
from retrograd.backends.cuda.ptx import toolkit_file
from retrograd.ir import ops
from retrograd.ir.nodes import const
from retrograd.ir.types import F64, I64, Array
from retrograd.language.position import NOWHERE, Position


def assert_assembles(ptx):
    ptxas = toolkit_file("bin/ptxas")
    assert ptxas, "ptxas comes with the `test` extra, on Linux"
    assert ".entry" in ptx
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernels.ptx")
        source.write_text(ptx)
        command = [ptxas, "-arch=sm_90", source, "-o", os.devnull]
        outcome = subprocess.run(command, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr


def launch_kernel(b, blocks, width, body):
    b.emit_all(ops.KERNEL, blocks, attr=width, regions=(b.region([I64, I64], body, arm=False),))


def kernel(types, body, blocks=1, width=64, **others):
    """A program of one kernel, which `body(builder, block, thread, *params)` emits."""

    def host(b, *params):
        launch_kernel(b, blocks, width, lambda block, t: body(b, block, t, *params) and ())

    return compile_for_device(program(types, host, **others))


def on_line(b, line):
    b.at = Position("kernel.py", line)
    return b


def alloc_in(b, space, count, element=F64, zeroed=False):
    type = Array(element, (ops.static_extent(const(count)),))
    return b.emit(ops.ALLOC, count, attr=ops.Allocation(type, zeroed, space))


def barrier(b):
    b.emit_all(ops.BARRIER)


def flag(b, code, id, threads=64):
    conflict = ops.Conflict("read after write", NOWHERE, NOWHERE)
    b.emit_all(code, id, attr=ops.Flag(threads, tuple(ops.FLAG_IDS), conflict))


def atomic(b, memory, value, index, operator="add"):
    b.emit_all(ops.ACCUMULATE, memory, value, index, attr=ops.Accumulation(operator, atomic=True))


def among(b, t, first, last, body):
    """Only these threads run `body`."""
    inside = b.emit(ops.AND, b.emit(ops.LE, first, t), b.emit(ops.LT, t, last))
    b.if_else(inside, lambda: body() and ())
