"""Compiles kernels for the host, with each thread a coroutine that logs what it touches."""

from functools import partial
from importlib import resources

import llvmlite.binding as llvm

from retrograd.backends.cuda.kernel import Kernel
from retrograd.backends.cuda.simulator.machine import CONTEXT_WORDS, DEVICE_BIT, Machine, Site
from retrograd.backends.cuda.thread import Thread
from retrograd.backends.cuda.writer import Kernels
from retrograd.backends.llvm.frame import CONTEXT, UNWIND
from retrograd.backends.llvm.layout import size_of
from retrograd.backends.llvm.memory import Address, load_owner
from retrograd.backends.llvm.text import ZERO, Code, Reg, i64
from retrograd.backends.llvm.unit import Unit
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.ir.types import is_reference
from retrograd.language.errors import RaceError
from retrograd.runtime import loader
from retrograd.runtime.context import WORD
from retrograd.runtime.core import runtime

_YIELD = "yield"
_UNWRITTEN = ops.Failure(RaceError, "a thread uses a buffer before another has handed it over")


def compile_coroutines(code: Kernels) -> tuple[loader.Library, list[Op]]:
    """The loaded code, and the ops that its sites stand for."""
    sites: list[Op] = []
    text = code.write(partial(_SimulatedThread, sites))
    support = (resources.files(__package__) / "threads.ll").read_text()
    with loader.LOCK:
        module = loader.parse(f"%Context = type [{CONTEXT_WORDS} x i64]\n{support}{text}")
        # Checking the log takes longer than unoptimised code does to fill it.
        options = llvm.create_pipeline_tuning_options(speed_level=0)
        builder = llvm.create_pass_builder(loader.target_machine(0), options)
        loader.run_passes(module, builder)
        image = loader.target_machine(0).emit_object(module)
    exports = [
        "run_threads",
        "run_straight",
        "free_frames",
        *(kernel.symbol for kernel in code.kernels),
    ]
    return loader.Library(image, exports, [runtime().library]), sites


class _SimulatedThread(Thread):
    """A simulated thread, whose context is the start of a `Machine`."""

    def __init__(self, sites: list[Op], kernel: Kernel, unit: Unit) -> None:
        super().__init__(kernel, Code(unit.module), unit.reports)
        self.sites = sites

    def _machine(self, type: str, field: str) -> Reg:
        return self.code.load_word(type, CONTEXT, getattr(Machine, field).offset // WORD)

    def _site(self, op: Op) -> Reg:
        self.sites.append(op)
        return i64(len(self.sites) - 1)

    def begin_kernel(self) -> tuple[Reg, Reg, Reg]:
        code = self.code
        id = code.let("token", "call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)")
        frame = code.call("ptr", "new_frame", CONTEXT, code.call("i64", "llvm.coro.size.i64"))
        code.do(f"%handle = call ptr @llvm.coro.begin({id}, {frame})")
        slot, thread = self._machine("i64", "block"), self._machine("i64", "thread")
        return self._machine("ptr", "parameters"), slot, thread

    def end_kernel(self) -> None:
        code = self.code
        for label, site in ((None, Site.FINISHED), (UNWIND, Site.INTERRUPTED)):
            if label:
                code.begin(label)
            code.call("void", "stop_at", CONTEXT, i64(site.value), ZERO)
            code.jump(_YIELD)
        code.begin(_YIELD)
        ending = Reg("ptr", "%handle"), Reg("i1", "false"), Reg("token", "none")
        code.call("void" if llvm.llvm_version_info >= (22,) else "i1", "llvm.coro.end", *ending)
        code.do("ret void")
        code.define(f"void @{self.kernel.symbol}({CONTEXT}) nounwind presplitcoroutine")

    def shared_memory(self) -> Reg:
        return self._machine("ptr", "shared")

    def _suspend(self, op: Op, offer: Reg) -> Reg:
        """Gives the scheduler's answer."""
        code, resumed = self.code, self.code.label("resumed")
        code.call("void", "stop_at", CONTEXT, self._site(op), offer)
        state = code.let("i8", "call i8 @llvm.coro.suspend(token none, i1 false)")
        code.do(f"switch {state}, label %{_YIELD} [i8 0, label %{resumed}]")
        code.begin(resumed)
        return code.call("i64", "answer", CONTEXT)

    def wait_for_block(self, barrier: Op, vote: Reg | None) -> Reg:
        offer = ZERO if vote is None else self.code.cast("zext", vote, "i64")
        return self.code.compare("ne", self._suspend(barrier, offer), ZERO)

    def use_flag(self, op: Op, id: Reg) -> None:
        self._suspend(op, id)

    def exchange(self, shuffle: Op, word: Reg) -> Reg:
        return self._suspend(shuffle, word)

    def reach(self, pointer: Reg) -> Reg:
        return self.code.call("ptr", "llvm.ptrmask", pointer, i64(DEVICE_BIT - 1))

    def access(self, op: Op, place: Address) -> Address:
        """A reference is written whole, so its owner stands for all of it."""
        code, holds_reference = self.code, is_reference(place.type)
        size = i64(WORD if holds_reference else size_of(place.type))
        self.unwind_if(code.call("i1", "observe", CONTEXT, place.first, size, self._site(op)))
        place = place._replace(first=self.reach(place.first), rest=self.reach(place.rest))
        if holds_reference and op.code is ops.LOAD:  # to follow poison would crash
            owner = code.cast("ptrtoint", load_owner(code, place), "i64")
            self.require(code.compare("ne", owner, i64(-1)), op, _UNWRITTEN)
        return place
