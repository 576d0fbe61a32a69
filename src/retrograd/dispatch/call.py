"""One call from Python: its arguments taken apart and checked, and the code for them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from retrograd.autodiff.nested import Step
from retrograd.autodiff.reverse.driver import UNLIMITED, Taping
from retrograd.compiler.specialisation import Specialisation
from retrograd.compiler.variants import Variant
from retrograd.dispatch.results import finish
from retrograd.dispatch.shadows import with_copies
from retrograd.dispatch.transfers import DeviceTransfer
from retrograd.races.check import Verdict
from retrograd.runtime.journal import Journal
from retrograd.transforms.protocols import Names
from retrograd.trees.flatten import Flat


@dataclass(slots=True)
class Call:
    """Arguments that have been checked, and the code for them."""

    specialisation: Specialisation
    flat: Flat
    names: Names
    verdict: Verdict
    journal: Journal
    transfer: DeviceTransfer | None = None  # on a device

    @property
    def result_count(self) -> int:
        """How many results the code gives before those of any derivative."""
        return len(self.specialisation.translation.program.main.yields)

    def variant(self, *steps: Step, inner: Taping = UNLIMITED) -> Variant:
        """The code for these derivatives. `inner` is for the gradients that the code asks for."""
        return self.specialisation.variant(self.verdict, steps, inner)

    def run(self, variant: Variant, *args: Any) -> Sequence[Any]:
        """Run code that makes this call, or its forward sweep."""
        function = variant.function()
        return self.journal.run(function, *args) if self.journal.actions else function(*args)

    def on(self, leaves: list[Any]) -> "Call":
        """The same call, on other arrays of the same shapes."""
        flat = copy.copy(self.flat)
        flat.leaves = leaves
        return replace(self, flat=flat)

    def dry_run(self) -> "Call":
        """The same call, on copies of the arrays that it writes."""
        known = self.specialisation
        return self.on(with_copies(self.flat.leaves, known.written, known.aliased))

    def finish(self, results: Sequence[Any]) -> Any:
        """Leave the arguments as the call has changed them, and give its Python result."""
        translation, transfer = self.specialisation.translation, self.transfer
        if transfer is None:
            return finish(self.flat, translation, results)
        return finish(transfer.flat, translation, transfer.end(results), transfer.deliver)

    def shapes(self, leaves: Sequence[int]) -> list[tuple[int, ...]]:
        return [np.shape(self.flat.leaves[k]) for k in leaves]

    def name_of(self, leaf: int) -> str:
        position = next(k for k, span in enumerate(self.flat.spans) if leaf in span)
        names = self.names.all
        return repr(names[position]) if position < len(names) else "a global array"
