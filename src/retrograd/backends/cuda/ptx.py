"""Kernels as PTX, by LLVM's NVPTX target."""

import os
import re
import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from retrograd.backends.cpu.elementary import call_libm, define_menders
from retrograd.backends.cpu.frame import CONTEXT
from retrograd.backends.cpu.text import Code, Reg, i64, listed
from retrograd.backends.cpu.unit import Unit
from retrograd.backends.cuda.kernel import Kernel, Thread, device_unit, require_within, write_kernel
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.ir.types import Scalar
from retrograd.language.errors import CompileError
from retrograd.runtime import loader
from retrograd.runtime.context import HEADER_BYTES, WORD, Context

OLDEST_GPU, PTX_VERSION = "sm_80", "+ptx78"  # newer GPUs take the same text

# What the NVPTX target is known to lower. It ends the process on an intrinsic that it cannot.
_SUPPORTED = re.compile(
    r"malloc|free|llvm\.(nvvm\..*|(abs|assume|bitreverse|bswap|ceil|copysign|ctlz|ctpop|cttz|"
    r"experimental\.noalias\.scope\.decl|fabs|floor|fma|fmuladd|fsh[lr]|is\.fpclass|"
    r"lifetime\.(start|end)|m(ax|in)(imum|num|imumnum)|mem(cpy|move|set)|nearbyint|rint|round|"
    r"roundeven|sqrt|trap|trunc|umul\.fix\.sat|vector\.reduce\.\w+|"
    r"[su](max|min|cmp|(add|sub)\.sat|(add|sub|mul)\.with\.overflow))(\..*)?)"
)
_MATH_FUNCTION = re.compile(r"declare \w+ @(\w+)\(.* nobuiltin")


def to_ptx(host: Unit, kernels: Sequence[Kernel]) -> str:
    """One module. Each kernel takes the address of a `%Context`, then its arguments' parts."""
    unit = device_unit(host)
    for kernel in kernels:
        write_kernel(unit, kernel, partial(_GpuThread, kernel))
    define_menders(unit.module)
    unit.module.declarations.pop("rg_fail", None)  # gpu.ll defines it
    text = str(unit.module)
    borrowed = _MATH_FUNCTION.findall(text)
    for name in borrowed:
        text = text.replace(f"@{name}(", f"@__nv_{name}(")
    with loader.LOCK:
        module = _optimised(text, borrowed, [kernel.symbol for kernel in kernels])
        for function in module.functions:
            if function.is_declaration and not _SUPPORTED.fullmatch(function.name):
                places = (kernel.op.at for kernel in kernels)
                raise CompileError(f"a GPU has no {function.name}", *places)
        return str(_machine().emit_assembly(module))


@cache
def _machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    return target.create_target_machine(cpu=OLDEST_GPU, features=PTX_VERSION, opt=2)


def _optimised(text: str, borrowed: Sequence[str], entries: Sequence[str]) -> Any:
    machine, context = _machine(), llvm.create_context()
    support = (resources.files(__package__) / "gpu.ll").read_text()
    types = f"%Header = type [{HEADER_BYTES} x i8]\n%ToFailure = type [{Context.FAILURE} x i64]\n"
    target = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    module = llvm.parse_assembly(target + types + support + text, context)
    module.verify()
    if borrowed:
        library = llvm.parse_bitcode(_libdevice(borrowed).read_bytes(), context)
        library.triple, library.data_layout = machine.triple, str(machine.target_data)
        module.link_in(library)
    for function in module.functions:
        if not function.is_declaration and function.name not in entries:
            function.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(module, builder)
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
        hint="pip install nvidia-nvvm, or set CUDA_HOME",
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
    def __init__(self, kernel: Kernel, unit: Unit) -> None:
        super().__init__(_GpuCode(unit.module), unit.reports)
        self.kernel = kernel
        self.params: list[Reg] = []

    def begin_kernel(self, params: Sequence[str]) -> list[Reg]:
        code = self.code
        self.params = [code.fresh(type) for type in params]
        numbers = (code.call("i32", f"llvm.nvvm.read.ptx.sreg.{r}.x") for r in ("ctaid", "tid"))
        return [*(code.cast("zext", number, "i64") for number in numbers), *self.params]

    def end_kernel(self) -> None:
        code, kernel = self.code, self.kernel
        size = kernel.shared_bytes
        if self._heap_is_used:
            size += WORD
            require_within(kernel.op, size, ops.MOST_SHARED_BYTES, "bytes of shared memory")
            code.prologue.append(f"call void @open_heap({self._heap})")
            code.call("void", "close_heap", self._heap)
        code.do("ret void")
        self.close("void")
        storage = f"internal addrspace(3) global [{size} x i8] undef, align 16"
        code.module.definitions.append(f"@{kernel.symbol}_shared = {storage}")
        signature = f"@{kernel.symbol}({listed([CONTEXT, *self.params])})"
        attributes = f'nounwind convergent "nvvm.reqntid"="{kernel.width}"'
        code.define(f"ptx_kernel void {signature} {attributes}")

    def shared_memory(self) -> Reg:
        return Reg("ptr", f"addrspacecast (ptr addrspace(3) @{self.kernel.symbol}_shared to ptr)")

    @property
    def _heap(self) -> Reg:
        """The block's list of buffers starts just after its shared arrays."""
        offset = i64(self.kernel.shared_bytes)
        return Reg("ptr", f"getelementptr (i8, {self.shared_memory()}, {offset})")

    @property
    def _heap_is_used(self) -> bool:
        return f"{self.kernel.symbol} allocates" in self.code.module.helpers

    def allocate(self, size: Reg, zeroed: Reg) -> Reg:
        self.code.module.helpers.add(f"{self.kernel.symbol} allocates")
        return self.code.call("ptr", "allocate", self._heap, size, zeroed)

    def synchronise(self, op: Op, id: Reg) -> None:
        code, id = self.code, self.code.cast("trunc", id, "i32")
        if op.code is ops.BARRIER:
            code.call("void", "llvm.nvvm.barrier.cta.sync.aligned.all", id)
        else:
            action, threads = "arrive" if op.code is ops.FLAG_SET else "sync", op.attr.threads
            intrinsic = f"llvm.nvvm.barrier.cta.{action}.aligned.count"
            code.call("void", intrinsic, id, Reg("i32", str(threads)))

    def require(
        self, ok: Reg, op: Op, failure: ops.Failure, shown: Sequence[tuple[Reg, Scalar]] = ()
    ) -> None:
        if issubclass(failure.exception, Warning):
            super().require(ok, op, failure, shown)
            return
        with self.code.rarely_unless(ok):
            self.code.call("void", "claim_failure")
            super().require(Reg("i1", "false"), op, failure, shown)
            self.code.do("unreachable")

    def poll(self) -> None:
        """No signal reaches a GPU."""

    def guard_stack(self, call: Op) -> None:
        """The hardware traps when a thread's stack is full."""
