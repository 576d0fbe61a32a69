"""Turns LLVM modules into machine code for this CPU, and links that into the process.

Note [Two threads]. LLVM may work on several modules at once, if each has its own context and target
machine. But llvmlite takes one lock around every call, so the two long ones bypass its wrappers.
"""

import ctypes
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from retrograd.runtime import system

# Held while compiling or linking, and across a fork, so that a child never inherits half of one.
LOCK = threading.RLock()
system.at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

_serial_numbers = itertools.count()
_of_this_thread = threading.local()
_STACK_BYTES = 64 << 20  # LLVM recurses, and some systems give a thread half a megabyte


@cache
def _features() -> Any:
    return llvm.get_host_cpu_features()


def architecture() -> str:
    """`x86_64` or `aarch64`, where the host is supported."""
    name: str = llvm.get_process_triple().split("-")[0]
    return "aarch64" if name.startswith("arm64") else name


def host() -> str:
    """All that the code generator is told about this machine."""
    return f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {_features().flatten()}"


@cache
def has_fma() -> bool:
    return architecture() == "aarch64" or bool(_features().get("fma"))


@cache
def has_avx512() -> bool:
    """Whether vectors have 512 bits, and any instruction takes a mask at no cost."""
    return all(_features().get(f"avx512{part}") for part in ("f", "dq", "vl", "bw"))


def target_machine(effort: int) -> Any:
    """The host, with a code generator whose `effort` is from 0 to 3. Each thread has its own."""
    machines = vars(_of_this_thread)
    if (key := f"machine {effort}") not in machines:
        machines[key] = _new_machine(effort)
    return machines[key]


def _new_machine(effort: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # LLVM's newer linker is not offered on Windows. The older one handles ELF best, and may put
    # sections more than 2 GB apart.
    triple = llvm.get_process_triple() + "-elf" * system.IS_WINDOWS
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=_features().flatten() + ",-prefer-256-bit" * has_avx512(),
        opt=effort,
        reloc="static" if system.IS_WINDOWS else "pic",
        codemodel="large" if system.IS_WINDOWS else "small",
    )


def parse(text: str, context: Any = None) -> Any:
    """A verified module for the host. It has an LLVM context of its own unless given one."""
    machine = target_machine(2)
    header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    module = llvm.parse_assembly(header + text, context or llvm.create_context())
    module.verify()
    return module


def run_passes(module: Any, builder: Any, passes: Any = None) -> None:
    """Run `passes`, or else the builder's usual ones, and free them. See Note [Two threads]."""
    passes = passes or builder.getModulePassManager()
    try:
        ffi.lib.LLVMPY_RunNewModulePassManager._cfn(passes, module, builder)
    finally:
        # llvmlite's own `close` frees nothing: its first base class hides this method.
        llvm.NewPassManager._dispose(passes)
        passes.detach()


def emit_object(module: Any, effort: int) -> bytes:
    """A module's machine code. See Note [Two threads]."""
    with ffi.OutputString() as error:
        emit = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
        if not (buffer := emit(target_machine(effort), module, 1, error)):
            raise RuntimeError(str(error))
    try:
        start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


def start_thread(work: Callable[[], object]) -> threading.Thread:
    """Start a thread on which LLVM can run."""
    thread = threading.Thread(target=work, name="retrograd compiler")
    usual = threading.stack_size(_STACK_BYTES)
    try:
        thread.start()
    finally:
        threading.stack_size(usual)
    return thread


def inline_marked(module: Any) -> None:
    """Inline the functions marked `alwaysinline`, and drop those left unused."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    options = llvm.create_pipeline_tuning_options(speed_level=0)
    run_passes(module, llvm.create_pass_builder(target_machine(2), options), passes)


def keep_forever(thing: object) -> None:
    """Spare `thing` even from the interpreter's shutdown, when threads may still be using it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


@cache
def _linker() -> Any:
    linker = llvm.create_lljit_compiler(_new_machine(2), use_jit_link=not system.IS_WINDOWS)
    keep_forever(linker)
    return linker


class Library:
    """Machine code in the process. It is unloaded when this is collected."""

    def __init__(
        self,
        images: bytes | Sequence[bytes],
        exports: Iterable[str],
        uses: Iterable["Library"] = (),
    ) -> None:
        builder = llvm.JITLibraryBuilder()
        for image in [images] if isinstance(images, bytes) else images:
            builder.add_object_img(image)
        for library in uses:
            builder.add_jit_library(library.name)
        builder.add_current_process()
        for symbol, address in system.c_library().items():
            builder.import_symbol(symbol, address)
        for symbol in exports:
            builder.export_symbol(symbol)
        self.name: str = f"retrograd{next(_serial_numbers)}"
        with LOCK:
            self._tracker = builder.link(_linker(), self.name)

    def address(self, symbol: str) -> int:
        return int(self._tracker[symbol])
