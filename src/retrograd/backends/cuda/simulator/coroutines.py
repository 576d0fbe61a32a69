"""Compiles kernels for the host, with each thread a coroutine that logs what it touches."""

from collections.abc import Iterable, Sequence
from functools import partial
from importlib import resources

import llvmlite.binding as llvm

from retrograd.backends.cpu.elementary import define_menders
from retrograd.backends.cpu.frame import CONTEXT, UNWIND
from retrograd.backends.cpu.layout import size_of
from retrograd.backends.cpu.memory import Place, load_owner
from retrograd.backends.cpu.text import ZERO, Code, Reg, i64, listed
from retrograd.backends.cpu.unit import Unit
from retrograd.backends.cuda.kernel import Kernel, Thread, device_unit, write_kernel
from retrograd.backends.cuda.simulator.machine import CONTEXT_WORDS, Machine, Site
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.ir.types import is_reference
from retrograd.language.errors import RaceError
from retrograd.runtime import loader
from retrograd.runtime.context import WORD
from retrograd.runtime.core import runtime

_YIELD = "yield"
_UNWRITTEN = ops.Failure(RaceError, "a thread uses a buffer before another has handed it over")


def pack_launch(code: Code, parts: Sequence[Reg]) -> Reg:
    """In host code: the count of blocks and a kernel's arguments, as its threads read them."""
    type, launch = _packed(part.type for part in parts), code.fresh("ptr")
    code.prologue.append(f"{launch.name} = alloca {type}")
    for index, part in enumerate(parts):
        code.do(f"store {part}, {_field(code, type, launch, index)}")
    return launch


def _packed(types: Iterable[str]) -> str:
    return f"{{{listed(types)}}}"


def _field(code: Code, type: str, launch: Reg, index: int) -> Reg:
    return code.let("ptr", f"getelementptr {type}, {launch}, i64 0, i32 {index}")


def compile_coroutines(host: Unit, kernels: Sequence[Kernel]) -> tuple[loader.Library, list[Op]]:
    """The loaded code, and the ops that its sites stand for."""
    unit = device_unit(host)
    sites: list[Op] = []
    for kernel in kernels:
        write_kernel(unit, kernel, partial(_SimulatedThread, kernel, sites))
    define_menders(unit.module)
    support = (resources.files(__package__) / "threads.ll").read_text()
    with loader.LOCK:
        module = loader.parse(f"%Context = type [{CONTEXT_WORDS} x i64]\n{support}{unit.module}")
        # Checking the log takes longer than unoptimised code does to fill it.
        options = llvm.create_pipeline_tuning_options(speed_level=0)
        builder = llvm.create_pass_builder(loader.target_machine(0), options)
        builder.getModulePassManager().run(module, builder)
        image = loader.target_machine(0).emit_object(module)
    exports = ["run_threads", "free_frames", *(kernel.symbol for kernel in kernels)]
    return loader.Library(image, exports, [runtime().library]), sites


class _SimulatedThread(Thread):
    """Its context is the start of a `Machine`."""

    def __init__(self, kernel: Kernel, sites: list[Op], unit: Unit) -> None:
        super().__init__(Code(unit.module), unit.reports)
        self.kernel = kernel
        self.sites = sites

    def _machine(self, type: str, field: str) -> Reg:
        return self.code.load_word(type, CONTEXT, getattr(Machine, field).offset // WORD)

    def _site(self, op: Op) -> Reg:
        self.sites.append(op)
        return i64(len(self.sites) - 1)

    def begin_kernel(self, params: Sequence[str]) -> list[Reg]:
        code = self.code
        id = code.let("token", "call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)")
        frame = code.call("ptr", "new_frame", CONTEXT, code.call("i64", "llvm.coro.size.i64"))
        code.do(f"%handle = call ptr @llvm.coro.begin({id}, {frame})")
        packed, launch = _packed(["i64", *params]), self._machine("ptr", "launch")
        args = [
            code.let(type, f"load {type}, {_field(code, packed, launch, index)}")
            for index, type in enumerate(params, 1)
        ]
        return [self._machine("i64", "block"), self._machine("i64", "thread"), *args]

    def end_kernel(self) -> None:
        code = self.code
        for label, site in ((None, Site.FINISHED), (UNWIND, Site.FAILED)):
            if label:
                code.begin(label)
            code.call("void", "stop_at", CONTEXT, i64(site.value), ZERO)
            code.jump(_YIELD)
        code.begin(_YIELD)
        code.do("call void @llvm.coro.end(ptr %handle, i1 false, token none)")
        code.do("ret void")
        code.define(f"void @{self.kernel.symbol}({CONTEXT}) nounwind presplitcoroutine")

    def shared_memory(self) -> Reg:
        return self._machine("ptr", "shared")

    def allocate(self, size: Reg, zeroed: Reg) -> Reg:
        code = self.code
        owner = code.call("ptr", "rg_allocate", size, zeroed, ZERO, ZERO)
        self.unwind_if(code.call("i1", "record", CONTEXT, owner, size, i64(Site.ALLOCATION.value)))
        return owner

    def synchronise(self, op: Op, id: Reg) -> None:
        code, resumed = self.code, self.code.label("resumed")
        code.call("void", "stop_at", CONTEXT, self._site(op), id)
        state = code.let("i8", "call i8 @llvm.coro.suspend(token none, i1 false)")
        code.do(f"switch {state}, label %{_YIELD} [i8 0, label %{resumed}]")
        code.begin(resumed)

    def observe(self, access: Op, place: Place) -> None:
        """A reference is written whole, so its owner stands for all of it."""
        code, holds_reference = self.code, is_reference(place.type)
        size = i64(WORD if holds_reference else size_of(place.type))
        self.unwind_if(code.call("i1", "observe", CONTEXT, place.first, size, self._site(access)))
        if holds_reference and access.code is ops.LOAD:  # to follow poison would crash
            owner = code.cast("ptrtoint", load_owner(code, place), "i64")
            self.require(code.compare("ne", owner, i64(-1)), access, _UNWRITTEN)
