"""One running function: the references that it holds, and how it fails.

Each held count is also noted in a slot of the frame. All failures then share one exit, which
releases whatever the slots hold, so cleaning up adds a constant amount of code.
"""

from collections.abc import Sequence

from retrograd.backends.llvm.reports import Reports, shown_words
from retrograd.backends.llvm.text import NULL, ONE, ZERO, Code, Reg, i64
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Value
from retrograd.ir.types import Scalar
from retrograd.runtime.context import WORD, Context

CONTEXT = Reg("ptr", "%context")
CONTEXT_PARAM = f"ptr noalias {CONTEXT.name}"
_SLOTS = Reg("ptr", "%slots")
UNWIND = "unwind"
_TOUCHES_CONTEXT = "cold nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)"
_TOO_DEEP = ops.Failure(RecursionError, "maximum recursion depth exceeded")


class StackFrame:
    def __init__(self, code: Code, reports: Reports) -> None:
        self.code = code
        self.reports = reports
        self._slots: dict[Value, int] = {}

    def close(self, failed: str) -> None:
        """Write the shared exit, which returns `failed`."""
        code, count = self.code, len(self._slots)
        code.begin(UNWIND)
        if count:
            size = WORD * count
            code.prologue += [
                f"{_SLOTS.name} = alloca [{size} x i8], align {WORD}",
                f"call void @llvm.memset.p0.i64({_SLOTS}, i8 0, i64 {size}, i1 false)",
            ]
            code.call("void", "rg_release_frame", _SLOTS, i64(count), declare="cold nounwind")
        code.do(f"ret {failed}")

    # References

    def hold(self, root: Value, owner: Reg) -> None:
        self.code.store_words([owner], _SLOTS, self._slots.setdefault(root, len(self._slots)))

    def forget(self, root: Value) -> None:
        self.hold(root, NULL)

    def retain(self, owner: Reg) -> None:
        if owner != NULL:
            self.code.call("void", "rg_retain", owner, declare="nounwind memory(argmem: readwrite)")

    def release(self, owner: Reg) -> None:
        self.code.call("void", "rg_release", owner, declare="nounwind")

    # Failures

    def context(self, field: Context, type: str = "i64") -> Reg:
        return self.code.load_word(type, CONTEXT, field)

    def require(
        self, ok: Reg, op: Op, failure: ops.Failure, shown: Sequence[tuple[Reg, Scalar]] = ()
    ) -> None:
        """Unless `ok`, raise or warn."""
        code, types = self.code, tuple(type for _, type in shown)
        with code.rarely_unless(ok) as rejoin:
            words = [word for value, type in shown for word in shown_words(code, value, type)]
            if issubclass(failure.exception, Warning):
                self._warn(self.reports.warning(failure, op.at, types), words, rejoin)
            else:
                self._fail(i64(self.reports.error(failure, op.at, types)), words)

    def _fail(self, check: Reg, words: Sequence[Reg]) -> None:
        code, first_two = self.code, (*words, ZERO, ZERO)[:2]
        code.store_words(words[2:], CONTEXT, Context.FAILURE_VALUES + 2)
        code.call("void", "rg_fail", CONTEXT, check, *first_two, declare=_TOUCHES_CONTEXT)
        code.jump(UNWIND)

    def _warnings(self) -> Reg:
        return self.context(Context.WARNINGS, "ptr")

    def _warn(self, position: int, words: Sequence[Reg], rejoin: str) -> None:
        """The first thread to set a warning's flag supplies its values."""
        code, record = self.code, self.code.label("record")
        flag = code.offset(self._warnings(), WORD * position)
        before = code.let("i64", f"atomicrmw xchg {flag}, {ONE} monotonic")
        code.branch(code.compare("eq", before, ZERO), record, rejoin)
        code.begin(record)
        code.store_words(words, flag, 1)
        code.jump(rejoin)

    def unwind_if(self, failed: Reg) -> None:
        """Pass on a failure that the context already describes."""
        with self.code.rarely_unless(self.code.binary("xor", failed, Reg("i1", "true"))):
            self.code.jump(UNWIND)

    def poll(self) -> None:
        """See Note [Polling]."""
        code = self.code
        code.module.declarations["rg_tick"] = "@rg_tick = external global i64"
        tick = code.let("i64", "load volatile i64, ptr @rg_tick")
        with code.rarely_unless(code.compare("eq", tick, self.context(Context.TICK))) as rejoin:
            stop = code.call("zeroext i1", "rg_poll", CONTEXT, declare=_TOUCHES_CONTEXT)
            code.branch(stop, UNWIND, rejoin)

    def guard_stack(self, call: Op) -> None:
        code = self.code
        stack, limit = code.call("ptr", "llvm.stacksave"), self.context(Context.STACK_LIMIT, "ptr")
        with code.rarely_unless(code.compare("uge", stack, limit)) as rejoin:
            full = code.call("zeroext i1", "rg_stack_exhausted", CONTEXT, declare=_TOUCHES_CONTEXT)
            self.require(code.binary("xor", full, Reg("i1", "true")), call, _TOO_DEEP)
            code.jump(rejoin)
