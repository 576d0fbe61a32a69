"""What keeps code out of a kernel. See Note [Device form]."""

from retrograd.analysis.aliases import Aliases
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region
from retrograd.ir.types import holds_numbers, is_reference

_ON_HOST = "it runs on the host, as "


def obstacle(op: Op, aliases: Aliases) -> str:
    """Why a loop or a branch cannot run on a device, if it cannot."""
    whole = Region((), (op,), ())
    inside = list(whole.walk())
    if any(each.code is ops.KERNEL for each in inside):
        return "it launches kernels"
    if any(each.code is ops.FOREIGN and each.attr.module for each in inside):
        return _ON_HOST + "it calls LAPACK"
    if any(
        each.code is ops.FOREIGN or (each.code.needs_host and not each.code.is_call)
        for each in inside
    ):
        return _ON_HOST + "it calls NumPy or SciPy"
    if any(each.code is ops.PERFORM for each in inside):
        return _ON_HOST + "it calls Python"
    if any(each.code.is_call and each.code is not ops.VENDOR for each in inside):
        return _ON_HOST + "it makes a call that cannot be inlined"
    if any(is_reference(result.type) for result in op.results):
        return _ON_HOST + "an array that it makes or picks is used after it"
    accessed = (each.args[0] for each in inside if each.code in ops.ACCESSES)
    if containers := [memory for memory in accessed if not holds_numbers(memory.type)]:
        outside = aliases.reachable(whole.free_values())
        if any(aliases.sites(memory) & outside for memory in containers):
            return _ON_HOST + "it keeps arrays in a tape, or uses the fields of a dataclass"
    return ""
