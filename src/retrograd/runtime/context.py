"""The layouts that generated code shares with the runtime's `.ll` files."""

from enum import IntEnum

WORD = 8
HEADER_BYTES = 6 * WORD  # from a buffer's owner to its data
FAILURE_VALUES = 32


class Context(IntEnum):
    """Fields of `%Context`, as offsets in words."""

    STACK_LIMIT = 0
    TICK = 1
    THREADS = 2
    WARNINGS = 3
    FAILURE = 6
    FAILURE_VALUES = 7


CONTEXT_BYTES = WORD * (Context.FAILURE_VALUES + FAILURE_VALUES)


class ArrayField(IntEnum):
    """Fields of an ndarray, as offsets in bytes."""

    DATA = object.__basicsize__
    EXTENTS = DATA + 2 * WORD
    STRIDES = DATA + 3 * WORD
