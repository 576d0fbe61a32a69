"""Exact, fast derivatives of ordinary Python and NumPy loop code."""

from retrograd.language.errors import CompileError, RaceError, SerialLoopWarning
from retrograd.language.loops import prange

__all__ = ["CompileError", "RaceError", "SerialLoopWarning", "prange"]
