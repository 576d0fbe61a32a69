"""The back end for the host CPU: IR to LLVM text, and that to a callable."""

from retrograd.backends.cpu.executable import Executable, compile_program

__all__ = ["Executable", "compile_program"]
