"""Machine code before it is loaded, and the plain facts that go to disk with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from retrograd.backends.llvm.reports import Reports
from retrograd.runtime import blas, loader
from retrograd.runtime.core import builtin_function, runtime
from retrograd.runtime.threads import get_num_threads

Function: TypeAlias = Callable[..., tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class ObjectCode:
    image: bytes
    symbols: Mapping[str, str]  # of each export, in order, or of the entry if there are none
    reports: Reports

    def load(self) -> dict[str, Function]:
        """The code stays loaded as long as any of these lives. They check no array arguments."""
        get_num_threads()  # settles the default, which compiled code reads
        uses = [runtime().library, *blas.libraries_for(self.image)]
        library = loader.Library(self.image, self.symbols.values(), uses)
        return {
            name: builtin_function(library, symbol, self.reports.deliver)
            for name, symbol in self.symbols.items()
        }

    def facts(self) -> Any:
        """All but the image, as JSON can hold it."""
        return self.symbols, self.reports.facts()

    @staticmethod
    def restore(image: bytes, facts: Any, exceptions: Mapping[str, Any]) -> ObjectCode:
        symbols, reports = facts
        return ObjectCode(image, symbols, Reports.restore(reports, exceptions))
