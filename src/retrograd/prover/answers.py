"""What the prover can say of a claim. Only `Proved` may remove a safeguard."""

from dataclasses import dataclass, field
from typing import TypeAlias

from retrograd.prover.forms import Memory


@dataclass(frozen=True, slots=True)
class Proved:
    """The claim holds wherever the facts do."""


@dataclass(frozen=True, slots=True)
class Witness:
    """Values of every variable, and of the reads, that satisfy the facts and refute the claim."""

    values: dict[str, int]
    reads: Memory = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Unknown:
    """The search reached its limit."""


@dataclass(frozen=True, slots=True)
class Unreachable:
    """The facts contradict each other."""


Answer: TypeAlias = Proved | Witness | Unknown | Unreachable
