"""The back end for the host CPU.

`executable` optimises and generates code, in `shards` that use every core, and checks it for
`moved_loads`. `entry` lets Python call it, and `objects` loads it.
"""

from retrograd.backends.cpu.executable import Executable, Whole, compile_program
from retrograd.backends.cpu.objects import Function, ObjectCode

__all__ = ["Executable", "Function", "ObjectCode", "Whole", "compile_program"]
