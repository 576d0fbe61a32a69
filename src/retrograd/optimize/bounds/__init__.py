"""Makes bounds checks and negative-index wraps cheap: by proof, or by one test for many."""

from retrograd.optimize.bounds.proofs import remove_proved_checks
from retrograd.optimize.bounds.versioning import hoist_checks

__all__ = ["hoist_checks", "remove_proved_checks"]
