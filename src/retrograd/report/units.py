"""Figures as a table shows them: to three digits, and blank for zero."""

from collections.abc import Sequence


def in_seconds(seconds: float) -> str:
    return _scaled(seconds * 1e9, ("ns", "µs", "ms", "s"))


def in_bytes(count: int) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def _scaled(number: float, units: Sequence[str]) -> str:
    if number >= 999.5 and units[1:]:
        return _scaled(number / 1000, units[1:])
    return f"{float(f'{number:.3g}'):g} {units[0]}" if number else ""
