"""The native runtime: the `.ll` files beside this one, loaded once in a process."""

import ctypes
import functools
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module, resources
from typing import Any

from retrograd.runtime import cache, loader, system
from retrograd.runtime.journal import perform

_PORTABLE = ("waiting", "context", "memory", "pool", "python", "shortcut", "callback", "device")
_SYSTEMS = {"linux": ("posix", "linux"), "darwin": ("posix", "darwin"), "win32": ("windows",)}
_LARGEST_ARENA = 1 << 30
METH_KEYWORDS, METH_FASTCALL = 0x02, 0x80


def source(platform: str, architecture: str) -> str:
    """The runtime's LLVM text, for a value of `sys.platform`."""
    if platform not in _SYSTEMS or architecture not in ("x86_64", "aarch64"):
        raise RuntimeError(
            "retrograd runs on Linux, macOS and Windows, on x86-64 and Arm64, "
            f"not {platform} on {architecture}"
        )
    folder, names = resources.files(__package__) / "native", _SYSTEMS[platform]
    return "\n".join(
        (folder / f"{name}.ll").read_text() for name in (*_PORTABLE, *names, architecture)
    )


def _image(text: str) -> bytes:
    key = cache.key_for(text)
    if (entry := cache.load(key)) is None:
        cache.store(key, entry := cache.Entry(None, _compiled(text)))
    return entry.image


@functools.cache
def _compiled(text: str) -> bytes:
    module = loader.parse(text)
    loader.inline_marked(module)
    return loader.emit_object(module, 1)


@functools.cache
def prepare() -> None:
    """If the disk lacks the runtime, have it compiled while Python translates."""
    text = source(sys.platform, loader.architecture())

    def work() -> None:
        with loader.LOCK:
            _compiled(text)

    if cache.load(cache.key_for(text)) is None:
        with suppress(RuntimeError):  # no thread can start while Python shuts down
            loader.start_thread(work)


class Runtime:
    """The loaded runtime, and Python's access to its functions and variables."""

    def __init__(self) -> None:
        text = source(sys.platform, loader.architecture())
        self.library = loader.Library(_image(text), set(re.findall(r"@(rg_\w+)", text)))
        loader.keep_forever(self)

        self.word("rg_arena_limit").value = min(system.usable_memory() // 4, _LARGEST_ARENA)
        self.word("rg_object_header").value = object.__basicsize__
        self.word("rg_numpy").value = _numpy_table()
        self.word("rg_performer").value = id(perform)
        self.word("rg_main_thread").value = threading.main_thread().ident or 0
        self.run("rg_initialise")
        system.at_fork(after_in_child=self._after_fork)

    def word(self, symbol: str) -> ctypes.c_int64:
        return ctypes.c_int64.from_address(self.library.address(symbol))

    def run(self, symbol: str) -> None:
        ctypes.CFUNCTYPE(None)(self.library.address(symbol))()

    def _after_fork(self) -> None:
        self.word("rg_main_thread").value = threading.get_ident()
        for part in ("arena", "pool", "ticker"):
            self.run(f"rg_{part}_after_fork")


_runtime = functools.cache(Runtime)


def runtime() -> Runtime:
    with loader.LOCK:
        return _runtime()


def _python_function(name: str, result: Any, *params: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *params)((name, ctypes.pythonapi))


def _numpy_table() -> int:
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    pointer = ctypes.c_void_p
    unwrap = _python_function("PyCapsule_GetPointer", pointer, ctypes.py_object, pointer)
    return int(unwrap(capsule, None))


_new_function = _python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)


class MethodDefinition(ctypes.Structure):
    """CPython's `PyMethodDef`. It must outlive the functions made from it."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )

    def bound_to(self, receiver: object) -> Callable[..., Any]:
        function: Callable[..., Any] = _new_function(ctypes.addressof(self), receiver, None)
        return function


class _Receiver:
    """The `self` of a built-in function: it takes reports, and keeps the code loaded."""

    def __init__(
        self, library: loader.Library, symbol: str, report: Callable[[bytes, bytes], None]
    ) -> None:
        self.library = library
        self.report = report
        address = library.address(symbol)
        self.definition = MethodDefinition(b"compiled", address, METH_FASTCALL, None)

    def __call__(self, failure: bytes, warnings: bytes) -> None:
        self.report(failure, warnings)


def builtin_function(
    library: loader.Library, symbol: str, report: Callable[[bytes, bytes], None]
) -> Callable[..., tuple[Any, ...]]:
    """A `METH_FASTCALL` function as a Python object. `@rg_report` calls `report`."""
    receiver = _Receiver(library, symbol, report)
    return receiver.definition.bound_to(receiver)
