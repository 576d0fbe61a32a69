"""Code that is compiled for the usual case alone.

Note [Guesses]. Half of a gradient's code can be for cases that never come: operands that broadcast
at run time, slices that are cut short, and indices that are negative or out of range. A gradient's
call can be undone, so its first compilation leaves those out, and has a check in their place that
raises `WrongGuess`. The call is then made again with code that guesses nothing. So a guess may be
tested anywhere before it is relied on, even ahead of the program's own errors.
"""

from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Value


class WrongGuess(Exception):
    """The call needs code that was left out."""


def guess(b: Builder, usual: Value) -> None:
    b.check(usual, WrongGuess, "the call needs code that was left out")
