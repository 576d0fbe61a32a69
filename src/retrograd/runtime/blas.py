"""Links compiled code to SciPy's BLAS and LAPACK, by name, when it is loaded."""

import ctypes
import re
from functools import cache
from importlib import import_module, resources
from itertools import product
from pathlib import Path

from retrograd.ir import ops
from retrograd.language.errors import CompileError
from retrograd.runtime import core, loader, natives, system

PREFIX = "rg_blas_"  # with a routine's name, the symbol of a variable that holds its address


# The positions of the arrays that each routine writes, among its Fortran arguments.
_OUTPUTS: dict[str, dict[str, tuple[int, ...]]] = {
    "blas": {"gemm": (11,), "gemv": (9,), "syrk": (8,), "trsm": (9,), "trmm": (9,)},
    "lapack": {
        "getrf": (2, 4, 5),
        "getrs": (6, 8),
        "potrf": (2, 4),
        "syevd": (3, 5, 6, 8, 10),
        "geqrf": (2, 4, 5, 7),
        "orgqr": (3, 6, 8),
        "gbsv": (4, 6, 7, 9),
        "gees": (4, 6, 7, 8, 9, 11, 13, 14),
        "trsyl": (9, 11, 12),
        "geev": (3, 5, 6, 7, 9, 11, 13),
        "complex geev": (3, 5, 6, 8, 10, 12, 13),
        "complex heevd": (3, 5, 6, 8, 10, 12),
        "complex gesdd": (3, 5, 6, 8, 10, 12, 13, 14),
        "complex geqrf": (2, 4, 5, 7),
        "complex ungqr": (3, 6, 8),
        "gesdd": (3, 5, 6, 8, 10, 12, 13),
    },
}
# By the letter for the precision of the floats, and the name. Complex arrays are pairs of floats.
ROUTINES = {
    real + name: ops.Routine(
        name.replace("complex ", pair) if " " in name else real + name,
        f"scipy.linalg.cython_{library}",
        writes,
    )
    for library, routines in _OUTPUTS.items()
    for name, writes in routines.items()
    for real, pair in ("sc", "dz")
}
_THREAD_SETTINGS = (
    ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
    ("flexiblas_get_num_threads", "flexiblas_set_num_threads"),
)


def libraries_for(image: bytes) -> list[loader.Library]:
    """What an object file needs for its `foreign` ops. With none, SciPy is not even imported."""
    others = natives.libraries_for(image)
    if PREFIX.encode() not in image:
        return others
    addresses = _addresses()  # an import must not wait for its own lock while holding the loader's
    with loader.LOCK:
        return [_library(addresses), *others]


@cache
def _addresses() -> tuple[tuple[str, int], ...]:
    scipy = import_module("scipy")
    if scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
        hint = "install a SciPy built with the default 32-bit interface, such as its wheels"
        raise CompileError("this SciPy's BLAS takes 64-bit integers", hint=hint)
    found = {each.name: ops.routine_address(each) for each in ROUTINES.values()}
    # Windows does not look for a name in the libraries that a module uses.
    bundled = Path(scipy.__path__[0]).with_name("scipy.libs").glob("*openblas*.dll")
    files = [import_module("scipy.linalg.cython_blas").__file__, *map(str, bundled)]
    for blas, names in product(map(ctypes.CDLL, files), _THREAD_SETTINGS):
        if all(hasattr(blas, name) for name in names):
            for variable, name in zip(("get_threads", "set_threads"), names, strict=True):
                found[variable] = ctypes.cast(blas[name], ctypes.c_void_p).value or 0
            break
    return tuple(found.items())


@cache
def _library(addresses: tuple[tuple[str, int], ...]) -> loader.Library:
    text = (resources.files(__package__) / "native" / "blas.ll").read_text()
    text += "".join(f"@{PREFIX}{each.name} = global ptr null\n" for each in ROUTINES.values())
    image = loader.target_machine(0).emit_object(loader.parse(text))
    exports = set(re.findall(rf"@({PREFIX}\w+)", text))
    library = loader.Library(image, exports, [core.runtime().library])
    loader.keep_forever(library)

    def assign(name: str, value: int) -> None:
        ctypes.c_uint64.from_address(library.address(PREFIX + name)).value = value

    def after_fork() -> None:
        assign("lock", 0)
        assign("callers", 0)

    for name, address in addresses:
        assign(name, address)
    system.at_fork(after_in_child=after_fork)
    return library
