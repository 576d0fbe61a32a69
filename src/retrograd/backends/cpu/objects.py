"""Machine code before it is loaded, and the plain facts that go to disk with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

from retrograd.backends.llvm.reports import Reports
from retrograd.language.position import Position
from retrograd.runtime import blas, loader
from retrograd.runtime.core import builtin_function, runtime
from retrograd.runtime.threads import get_num_threads

Function: TypeAlias = Callable[..., tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class ObjectCode:
    images: Sequence[bytes]  # one for each shard
    symbols: Mapping[str, str]  # of each export, in order, or of the entry if there are none
    reports: Reports

    def load(self, parts: Sequence[ObjectCode] = ()) -> dict[str, Function]:
        """The code stays loaded as long as any of these lives. They check no array arguments.

        `parts` define what it links to. Each may link to those before it.
        """
        get_num_threads()  # settles the default, which compiled code reads
        linked: list[_Linked] = []
        for each in (*parts, self):
            image = b"".join(each.images)
            linked.append(_Linked(each, [part for part in linked if part.is_named_in(image)]))
        deliver = partial(self.reports.deliver, linked=[each.reports for each in parts])
        return {
            name: builtin_function(linked[-1], symbol, deliver)
            for name, symbol in self.symbols.items()
        }

    def facts(self, places: Sequence[Position] = ()) -> Any:
        """All but the bytes of the images, as JSON can hold it."""
        return self.symbols, self.reports.facts(places), [*map(len, self.images)]

    @staticmethod
    def restore(
        image: bytes, facts: Any, exceptions: Mapping[str, Any], places: Sequence[Position] = ()
    ) -> ObjectCode:
        """`image` is all of them, end to end."""
        symbols, reports, lengths = facts
        images = [image[start:end] for start, end in pairwise([0, *accumulate(lengths)])]
        return ObjectCode(images, symbols, Reports.restore(reports, exceptions, places))


class _Linked(loader.Library):
    """A library that keeps those that it calls loaded."""

    def __init__(self, code: ObjectCode, callees: Sequence[_Linked]) -> None:
        uses = [runtime().library, *blas.libraries_for(b"".join(code.images)), *callees]
        super().__init__(code.images, code.symbols.values(), uses)
        self._symbols, self._callees = code.symbols.values(), callees

    def find(self, symbol: str) -> int:
        """The address of an export of this library, or of one that it calls. Else 0."""
        if symbol in self._symbols:
            return self.address(symbol)
        return next(filter(None, (callee.find(symbol) for callee in self._callees)), 0)

    def is_named_in(self, image: bytes) -> bool:
        return any(symbol.encode() in image for symbol in self._symbols)
