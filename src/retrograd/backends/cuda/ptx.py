"""Kernels as PTX, by LLVM's NVPTX target."""

import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from retrograd.backends.cuda.kernel import Kernel
from retrograd.backends.cuda.thread import Thread
from retrograd.backends.cuda.writer import Kernels
from retrograd.backends.llvm.elementary import call_libm
from retrograd.backends.llvm.text import Code, Reg, listed
from retrograd.backends.llvm.unit import Unit
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.language.errors import CompileError
from retrograd.runtime import cache as disk
from retrograd.runtime import loader

OLDEST_GPU, PTX_VERSION = "sm_80", "+ptx78"  # newer GPUs take the same text

# What the NVPTX target is known to lower. It ends the process on an intrinsic that it cannot.
_SUPPORTED = re.compile(
    r"llvm\.(nvvm\..*|(abs|assume|bitreverse|bswap|ceil|copysign|ctlz|ctpop|cttz|"
    r"experimental\.noalias\.scope\.decl|fabs|floor|fma|fmuladd|fsh[lr]|is\.fpclass|"
    r"lifetime\.(start|end)|m(ax|in)(imum|num|imumnum)|mem(cpy|move|set)|nearbyint|rint|round|"
    r"roundeven|sqrt|trap|trunc|umul\.fix\.sat|vector\.reduce\.\w+|"
    r"[su](max|min|cmp|(add|sub)\.sat|(add|sub|mul)\.with\.overflow))(\..*)?)"
)
_ORDERINGS = re.compile(r"( monotonic\b)+| seq_cst$", re.MULTILINE)
_MATH_FUNCTION = re.compile(r"declare \w+ @(\w+)\(.* nobuiltin")


def to_ptx(code: Kernels) -> str:
    """One module, with an entry for each kernel."""
    kernels = code.kernels
    # An atomic that need not be coherent with the host or another GPU is much cheaper.
    text = _ORDERINGS.sub(r' syncscope("device")\g<0>', code.write(_GpuThread))
    borrowed = _MATH_FUNCTION.findall(text)
    for name in borrowed:
        text = text.replace(f"@{name}(", f"@__nv_{name}(")
    key = disk.key_for(text, str(_libdevice(borrowed)) if borrowed else "")
    if (entry := disk.load(key)) is None:
        disk.store(key, entry := disk.Entry(None, _generate(text, borrowed, kernels).encode()))
    return entry.image.decode()


def _generate(text: str, borrowed: Sequence[str], kernels: Sequence[Kernel]) -> str:
    with loader.LOCK:
        module = _optimised(text, borrowed, [kernel.symbol for kernel in kernels])
        for function in module.functions:
            if function.is_declaration and not _SUPPORTED.fullmatch(function.name):
                places = (kernel.op.at for kernel in kernels)
                raise CompileError(f"a GPU has no {function.name}", *places)
        # A comment can hold a count of all the calls that the process has compiled.
        return re.sub(r"[ \t]*//.*", "", _machine().emit_assembly(module))


@cache
def _machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    return target.create_target_machine(cpu=OLDEST_GPU, features=PTX_VERSION, opt=2)


def _optimised(text: str, borrowed: Sequence[str], entries: Sequence[str]) -> Any:
    machine, context = _machine(), llvm.create_context()
    target = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    module = llvm.parse_assembly(target + text, context)
    module.verify()
    if borrowed:
        library = llvm.parse_bitcode(_libdevice(borrowed).read_bytes(), context)
        library.triple, library.data_layout = machine.triple, str(machine.target_data)
        module.link_in(library)
    for function in module.functions:
        if not function.is_declaration and function.name not in entries:
            function.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    loader.run_passes(module, builder)
    return module


def toolkit_file(name: str) -> Path | None:
    """A file of the CUDA toolkit: from NVIDIA's wheels, or else from an installation."""
    wheels = [each for folder in sys.path for each in sorted(Path(folder, "nvidia").glob("cu*"))]
    installed = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    candidates = (root / name for root in (*wheels, installed))
    return next(filter(Path.is_file, candidates), None)


def _libdevice(needed: Sequence[str]) -> Path:
    if path := toolkit_file("nvvm/libdevice/libdevice.10.bc"):
        return path
    raise CompileError(
        f"the PTX for {listed(needed)} comes from NVIDIA's libdevice, which was not found",
        hint="pip install 'retrograd[cuda]', or set CUDA_HOME",
    )


class _GpuCode(Code):
    def binary(self, opcode: str, x: Reg, y: Reg) -> Reg:
        """The target would lower a remainder to a division, which is not exact."""
        if opcode != "frem":
            return super().binary(opcode, x, y)
        return self.join(
            [call_libm(self, "fmod", *lane) for lane in zip(*map(self.split, (x, y)), strict=True)]
        )


class _GpuThread(Thread):
    _PARAMETERS = Reg("ptr", "%parameters")

    def __init__(self, kernel: Kernel, unit: Unit) -> None:
        super().__init__(kernel, _GpuCode(unit.module), unit.reports)

    def begin_kernel(self) -> tuple[Reg, Reg, Reg]:
        code = self.code
        numbers = (code.call("i32", f"llvm.nvvm.read.ptx.sreg.{r}.x") for r in ("ctaid", "tid"))
        slot, thread = (code.cast("zext", number, "i64") for number in numbers)
        return self._PARAMETERS, slot, thread

    def end_kernel(self) -> None:
        code, kernel = self.code, self.kernel
        code.do("ret void")
        storage = f"internal addrspace(3) global [{kernel.shared_bytes} x i8] undef, align 16"
        code.module.definitions.append(f"@{kernel.symbol}_shared = {storage}")
        parameter = f"ptr byval([{kernel.parameter_words} x i64]) align 8 {self._PARAMETERS.name}"
        attributes = f'nounwind convergent "nvvm.reqntid"="{kernel.width}"'
        code.define(f"ptx_kernel void @{kernel.symbol}({parameter}) {attributes}")

    def shared_memory(self) -> Reg:
        return Reg("ptr", f"addrspacecast (ptr addrspace(3) @{self.kernel.symbol}_shared to ptr)")

    def wait_for_block(self, barrier: Op, vote: Reg | None) -> Reg:
        """By these intrinsics' older names, which every admitted LLVM knows."""
        code = self.code
        if vote is None:
            return code.call("void", "llvm.nvvm.barrier0")
        anyone = code.call("i32", "llvm.nvvm.barrier0.or", code.cast("zext", vote, "i32"))
        return code.compare("ne", anyone, Reg("i32", "0"))

    def use_flag(self, op: Op, id: Reg) -> None:
        """Not `.aligned`, which PTX defines only where the whole block takes one branch."""
        code, action = self.code, "arrive" if op.code is ops.FLAG_SET else "sync"
        text = f'"barrier.{action} $0, {op.attr.threads};", "r,~{{memory}}"'
        code.do(f"call void asm sideeffect {text}({code.cast('trunc', id, 'i32')}) convergent")

    def exchange(self, shuffle: Op, word: Reg) -> Reg:
        code = self.code
        everyone, distance, last_lane = (Reg("i32", str(n)) for n in (-1, shuffle.attr, 31))
        halves = [
            code.call("i32", "llvm.nvvm.shfl.sync.bfly.i32", everyone, half, distance, last_lane)
            for half in code.split(code.let("<2 x i32>", f"bitcast {word} to <2 x i32>"))
        ]
        return code.let("i64", f"bitcast {code.join(halves)} to i64")

    def poll(self) -> None:
        """No signal reaches a GPU."""
