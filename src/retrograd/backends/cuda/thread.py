"""One thread of a device. A GPU and the simulator differ only in the abstract methods here."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from retrograd.backends.cuda.kernel import Kernel
from retrograd.backends.llvm.frame import StackFrame
from retrograd.backends.llvm.memory import Address
from retrograd.backends.llvm.reports import Reports
from retrograd.backends.llvm.text import NULL, ZERO, Code, Reg, i64
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.runtime.context import WORD
from retrograd.runtime.cuda.launches import Parameter, Status

LEAVE = "leave"
_YES, _NO = Reg("i1", "true"), Reg("i1", "false")


class Thread(StackFrame, ABC):
    def __init__(self, kernel: Kernel, code: Code, reports: Reports) -> None:
        super().__init__(code, reports)
        self.kernel = kernel
        self._after_failure = LEAVE

    @abstractmethod
    def begin_kernel(self) -> tuple[Reg, Reg, Reg]:
        """The address of its parameter, the block's number in its wave, and the thread's number."""

    @abstractmethod
    def end_kernel(self) -> None:
        """Add the finished kernel to the module."""

    @abstractmethod
    def shared_memory(self) -> Reg:
        """The address of all that the block shares."""

    @abstractmethod
    def wait_for_block(self, barrier: Op, vote: Reg | None) -> Reg:
        """Given a `vote`, gives whether that of any thread is true."""

    @abstractmethod
    def use_flag(self, op: Op, id: Reg) -> None:
        """Either side of one."""

    @abstractmethod
    def exchange(self, shuffle: Op, word: Reg) -> Reg:
        """The word of the other thread."""

    def reach(self, pointer: Reg) -> Reg:
        """What to load from, or store to, for an address on the device."""
        return pointer

    def access(self, op: Op, place: Address) -> Address:
        """The address to use for an access that another thread could meet."""
        return place

    def retain(self, owner: Reg) -> None:
        """References are not counted."""

    def release(self, owner: Reg) -> None:
        """References are not counted."""

    # See Note [Status]

    def begin(self) -> Reg:
        """Gives the number of the block."""
        code, width = self.code, i64(self.kernel.width)
        self.parameters, self.slot, self.number = self.begin_kernel()
        block = code.add(self.parameter(Parameter.FIRST_BLOCK), self.slot)
        launch = self.parameter(Parameter.LAUNCH)
        self._status = self.reach(self.pointer(Parameter.STATUS))
        self._first_rank = code.add(launch, code.mul(block, width))
        self._failed = code.reserve(1)
        code.do(f"store {_NO}, {self._failed}")
        self._leave_if(code.compare("slt", code.load_word("i64", self._status), launch))
        return block

    def end(self) -> None:
        self.code.jump(LEAVE)
        self.code.begin(LEAVE)
        self.end_kernel()

    def parameter(self, word: int) -> Reg:
        return self.code.load_word("i64", self.parameters, word)

    def pointer(self, word: int) -> Reg:
        return self.code.load_word("ptr", self.parameters, word)

    def _fail(self, check: Reg, words: Sequence[Reg]) -> None:
        code, first_two = self.code, (*words, ZERO, ZERO)[:2]
        rank = code.add(self._first_rank, self.number)
        more = code.words(words[2:]) if words[2:] else NULL, i64(len(words[2:]))
        code.call("void", "report_failure", self._status, rank, check, *first_two, *more)
        code.do(f"store {_YES}, {self._failed}")
        code.jump(self._after_failure)

    def _warnings(self) -> Reg:
        return self.code.offset(self._status, WORD * Status.WARNINGS)

    # See Note [Failed threads]

    @contextmanager
    def if_healthy(self) -> Iterator[None]:
        code, outer = self.code, self._after_failure
        arm, self._after_failure = code.label("healthy"), code.label("rejoin")
        code.branch(self._has_failed(), self._after_failure, arm)
        code.begin(arm)
        yield
        code.jump(self._after_failure)
        code.begin(self._after_failure)
        self._after_failure = outer

    def barrier(self, op: Op) -> None:
        if self.kernel.can_fail:
            self._leave_if(self.wait_for_block(op, self._has_failed()))
        else:
            self.wait_for_block(op, None)

    def flag(self, op: Op, id: Reg) -> None:
        """What a failed thread should have handed over is not there, so its waiters stop too."""
        self.use_flag(op, id)
        if op.code is ops.FLAG_WAIT and self.kernel.can_fail:
            code = self.code
            lowest = code.let("i64", f"load volatile i64, {self._status}")
            next_block = code.add(self._first_rank, i64(self.kernel.width))
            failed = code.binary("or", self._has_failed(), code.compare("slt", lowest, next_block))
            code.do(f"store {failed}, {self._failed}")

    def _has_failed(self) -> Reg:
        return self.code.let("i1", f"load i1, {self._failed}")

    def _leave_if(self, condition: Reg) -> None:
        with self.code.rarely_unless(self.code.binary("xor", condition, _YES)):
            self.code.jump(LEAVE)
