"""Lists, dicts and sets. Importing this registers what they can do. See Note [Containers].

`holding` makes them and chooses how each is held, as `constructors` does for the other classes.
`methods` change them, `entries` indexes dicts, `members` loops and searches, and `sequences` joins.
"""

from retrograd.frontend.python.containers import entries, members
from retrograd.frontend.python.containers.constructors import make_set
from retrograd.frontend.python.containers.holding import (
    as_next_attempt,
    as_whole,
    changeable,
    growing_copy,
    list_origin,
    make_dict,
    make_list,
    numbers_origin,
    with_origin,
)
from retrograd.frontend.python.containers.methods import delete_item
from retrograd.frontend.python.containers.sequences import (
    allow_any_length,
    is_list_or_tuple,
    on_sequences,
    tuple_of_any_length,
)

__all__ = [
    "allow_any_length",
    "as_next_attempt",
    "as_whole",
    "changeable",
    "delete_item",
    "entries",
    "growing_copy",
    "is_list_or_tuple",
    "list_origin",
    "make_dict",
    "make_list",
    "make_set",
    "members",
    "numbers_origin",
    "on_sequences",
    "tuple_of_any_length",
    "with_origin",
]
