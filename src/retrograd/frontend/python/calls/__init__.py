"""Calls.

`callees` sorts them, by `recognising` what is called, into those of `functions` and those of the
`library`. Both begin with the `binding` of arguments.
"""

from retrograd.frontend.python.calls.binding import (
    NO_KEYWORDS,
    Keywords,
    Spread,
    bind_function,
    match_arguments,
)
from retrograd.frontend.python.calls.callees import call, call_lazily
from retrograd.frontend.python.calls.functions import call_function, cursor_over, kept
from retrograd.frontend.python.calls.library import as_data
from retrograd.frontend.python.calls.recognising import (
    is_assertion,
    is_manager_class,
    is_progress_bar,
)

__all__ = [
    "NO_KEYWORDS",
    "Keywords",
    "Spread",
    "as_data",
    "bind_function",
    "call",
    "call_function",
    "call_lazily",
    "cursor_over",
    "is_assertion",
    "is_manager_class",
    "is_progress_bar",
    "kept",
    "match_arguments",
]
