"""Where each float comes from, looking back through loops, branches, calls and memory."""

from collections import defaultdict
from collections.abc import Sequence

from retrograd.analysis.aliases import Aliases, Slot
from retrograd.analysis.flow import transfers
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Value
from retrograd.ir.types import is_float, is_integer


class Origins:
    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.passed: dict[Value, list[Value]] = defaultdict(list)  # by the value that they become
        self._writes: dict[Slot, list[Op]] = defaultdict(list)
        for op in aliases.program.walk():
            if op.code.effect is Effect.WRITE:
                for slot in aliases.slots(op):
                    self._writes[slot].append(op)
            elif op.code.effect is Effect.NESTED:
                for source, target in transfers(op, aliases.program):
                    if is_float(source.type):
                        self.passed[target].append(source)

    def writes(self, slots: Sequence[Slot]) -> list[Op]:
        """The stores and accumulations that may touch these places."""
        return list(dict.fromkeys(op for slot in slots for op in self._writes.get(slot, ())))

    def all_writes(self, load: Op) -> list[Op]:
        """All that can have put something where a load reads; nothing if others can have too."""
        slots = self.aliases.slots(load)
        is_own = all(site.op is not None and site.op.code is ops.ALLOC for site, _ in slots)
        return self.writes(slots) if is_own else []

    def stored(self, load: Op) -> list[Value]:
        """What is in its array, if that is new, and written only by stores that name it so."""
        array, writes = load.args[0], self.all_writes(load)
        is_plain = all(write.code is ops.STORE and write.args[0] is array for write in writes)
        is_new = array.op is not None and array.op.code is ops.ALLOC
        return [write.args[1] for write in writes] if is_plain and is_new else []

    def terms(self, value: Value) -> list[Value]:
        """Values that this one is a sum of, a positive multiple of, or a choice among."""
        if (op := value.op) is None or value in self.passed:
            return self.passed.get(value, [])
        if op.code is ops.LOAD:
            writes = self.all_writes(op)
            adds = all(w.code is ops.STORE or w.attr.operator == "add" for w in writes)
            return [write.args[1] for write in writes] if adds else []
        if op.code in (ops.ADD, ops.SELECT) or (
            op.code is ops.CONVERT and is_float(op.args[0].type)
        ):
            return list(op.args[op.code is ops.SELECT :])
        if op.code is ops.FMA and op.args[0] is op.args[1]:
            return [op.args[2]]
        return [op.args[0]] if op.code in (ops.MUL, ops.DIV) and _is_weight(op.args[1]) else []


def _is_weight(value: Value) -> bool:
    """Whether it is a positive constant, or the number of elements that a mean divides by."""
    if isinstance(value, Const):
        return bool(value.value > 0)
    if (op := value.op) is None or op.code is not ops.CONVERT:
        return False
    count = op.args[0]
    return is_integer(count.type) and count.op is not None and count.op.code is ops.DIM
