"""Python source to typed IR, by abstract interpretation.

From the top: `entry` translates a program, and `functions` each function in it. `python` has the
language, `intrinsics` the functions that emit IR, and `derivatives` the transforms. They work on
`objects` and `arrays`, with the state in `core`, from the syntax trees of `source`.
"""

from retrograd.frontend import intrinsics
from retrograd.frontend.entry import Translation, translate

__all__ = ["Translation", "intrinsics", "translate"]
