"""Builds kernels in device form by hand, and has NVIDIA's assembler judge PTX."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from machine_code import program

from retrograd.backends.cuda import compile_for_device, simulated_gpu
from retrograd.backends.cuda.ptx import toolkit_file
from retrograd.ir import ops
from retrograd.ir.nodes import const
from retrograd.ir.types import F64, I64, Array
from retrograd.language.position import NOWHERE, Position
from retrograd.runtime.cuda.arrays import upload
from retrograd.runtime.cuda.streams import stream_on


def assert_assembles(ptx):
    ptxas = toolkit_file("bin/ptxas")
    assert ptxas, "ptxas comes with the `test` extra, on Linux"
    assert ".entry" in ptx
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernels.ptx")
        source.write_text(ptx)
        for architecture in ("sm_80", "sm_90"):
            command = [ptxas, f"-arch={architecture}", source, "-o", os.devnull]
            outcome = subprocess.run(command, capture_output=True, text=True)
            assert outcome.returncode == 0, outcome.stderr


class Built:
    """A program in device form. Its functions update ndarrays in place, by way of copies."""

    def __init__(self, program):
        self.executable = compile_for_device(program, simulated_gpu())

    @property
    def ptx(self):
        return self.executable.ptx

    def function(self, name):
        params = self.executable._device_code.program.functions[name].params

        def run(*args):
            arrays = [k for k, param in enumerate(params) if isinstance(param.type, Array)]
            copies = dict(
                zip(arrays, upload(stream_on(simulated_gpu()), [args[k] for k in arrays]))
            )
            self.executable.function(name)(*(copies.get(k, arg) for k, arg in enumerate(args)))
            for k, copy in copies.items():
                args[k][...] = np.asarray(copy)

        return run


def launch_kernel(b, blocks, width, body):
    b.emit_all(
        ops.KERNEL, blocks, attr=ops.Grid(width), regions=(b.region([I64, I64], body, arm=False),)
    )


def kernel(types, body, blocks=1, width=64, **others):
    """A program of one kernel, which `body(builder, block, thread, *params)` emits."""

    def host(b, *params):
        launch_kernel(b, blocks, width, lambda block, t: body(b, block, t, *params) and ())

    return Built(program(types, host, **others))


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
