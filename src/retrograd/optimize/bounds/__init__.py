"""Makes bounds checks and negative-index wraps cheap: by proof, or by one test for many.

`proofs` drops what cannot fail. `versioning` runs code without the other `index_checks` and
`wraps`, behind `entry_tests`, which `samples` guide, or behind the tests of `tails`.
"""

from retrograd.optimize.bounds.proofs import remove_proved_checks
from retrograd.optimize.bounds.versioning import guess_checks_pass, hoist_checks

__all__ = ["guess_checks_pass", "hoist_checks", "remove_proved_checks"]
