"""Every op of the IR, with its attrs, each stated once.

`registry` is the table. `scalar` has arithmetic, `special` SciPy's functions, `memory` arrays and
records, `control` loops and checks, `calls` all that runs other code, `lanes` what crosses the
lanes of a vector, `products` of small matrices, and `device` what only kernels hold.
"""

# ruff: noqa: F403
from retrograd.ir.ops.calls import *
from retrograd.ir.ops.control import *
from retrograd.ir.ops.device import *
from retrograd.ir.ops.lanes import *
from retrograd.ir.ops.memory import *
from retrograd.ir.ops.products import *
from retrograd.ir.ops.registry import BY_NAME as BY_NAME
from retrograd.ir.ops.registry import array_type as array_type
from retrograd.ir.ops.scalar import *
