"""The back end for the host CPU: IR to LLVM text, and that to a callable."""

from retrograd.backends.cpu.executable import Executable, compile_program
from retrograd.backends.cpu.objects import Function, ObjectCode

__all__ = ["Executable", "Function", "ObjectCode", "compile_program"]
