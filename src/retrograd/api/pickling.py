"""Transformed functions on their way to other processes.

What a worker can import goes by name. The rest, such as functions of `__main__` or of a notebook,
goes by value, together with its source text, which the front end needs and the worker may lack.
"""

import copy
import copyreg
import inspect
import io
import linecache
import marshal
import pickle
import sys
import threading
from collections import OrderedDict
from collections.abc import Iterator
from hashlib import sha256
from types import CodeType, FunctionType
from typing import Any, Self
from weakref import WeakKeyDictionary

import cloudpickle

from retrograd.frontend.source.definitions import receive_source
from retrograd.language.transforms import python_function

MOST_REMEMBERED = 64
# Modules that released pickles name, and where their contents are now. The pickle around a payload
# names only this module and those of `interop`, which therefore never move.
_MOVED = {
    "retrograd.api.checking": "retrograd.api.check_grads",
    "retrograd.api.forward": "retrograd.api.transforms",
    "retrograd.api.matrices": "retrograd.api.transforms",
    "retrograd.api.pullback": "retrograd.api.transforms",
    "retrograd.api.reverse": "retrograd.api.transforms",
}
_REPEATABLE_MARSHAL = 2  # later versions depend on reference counts

# By the digest of its pickle: a function, and a digest of its state when it arrived.
_arrived: OrderedDict[bytes, tuple["Portable", bytes]] = OrderedDict()
_arriving = threading.RLock()
# The files that came with a function, which go on with it if this process is only a scheduler.
_companions: WeakKeyDictionary["Portable", list[str]] = WeakKeyDictionary()


class Portable:
    """Pickles and copies as its public attributes. What it has compiled stays behind."""

    __slots__ = ()

    @classmethod
    def _blank(cls) -> Self:
        return object.__new__(cls)

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def __reduce__(self) -> tuple[Any, ...]:
        if name := _importable_name(self):
            return _imported, name
        pickler = _Pickler(payload := io.BytesIO())
        pickler.dump(self)
        files = sorted({*pickler.files, *_main_files(), *_companions.get(self, ())})
        sources = {file: lines for file in files if (lines := linecache.getlines(file))}
        return _arrive, (payload.getvalue(), sources)

    def __copy__(self) -> Self:
        made = self._blank()
        vars(made).update(self.__getstate__())
        return made

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        made = memo[id(self)] = self._blank()
        vars(made).update(copy.deepcopy(self.__getstate__(), memo))
        return made


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.files: set[str] = set()  # of the code that went by value

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self.files.add(value.co_filename)
            # Unlike cloudpickle, marshal keeps the file's name.
            return marshal.loads, (marshal.dumps(value, _REPEATABLE_MARSHAL),)
        if isinstance(value, type) and value.__module__ == "__main__":
            # Pickling a first instance would cache this in the class, and so change its pickle.
            copyreg._slotnames(value)  # type: ignore[attr-defined]
        if isinstance(value, Portable) and not _importable_name(value):
            # In two steps and in this same pickle, since a recursive function leads back to it.
            return _blank, (type(value),), value.__getstate__()
        return super().reducer_override(value)


class _StatePickler(_Pickler):
    def persistent_id(self, value: Any) -> int | None:
        """Classes are left out: cloudpickle gives one new methods whenever an instance arrives."""
        return id(value) if isinstance(value, type) else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, files: dict[str, str]) -> None:
        super().__init__(io.BytesIO(payload))
        self._files = files  # what the sender called each, and its name here

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("marshal", "loads"):
            return lambda data: self._moved(marshal.loads(data))
        return super().find_class(_MOVED.get(module, module), name)

    def _moved(self, code: Any) -> Any:
        if not isinstance(code, CodeType):
            return code
        file = self._files.get(code.co_filename, code.co_filename)
        return code.replace(co_filename=file, co_consts=tuple(map(self._moved, code.co_consts)))


def _blank(cls: type[Portable]) -> Portable:
    return cls._blank()


def _digest(value: Portable) -> bytes:
    _StatePickler(file := io.BytesIO()).dump(value)
    return sha256(file.getbuffer()).digest()


def _arrive(payload: bytes, sources: dict[str, list[str]]) -> Portable:
    """One object for equal pickles, so that a worker compiles once however many tasks come."""
    with _arriving:
        files = {file: _name_here(file, lines) for file, lines in sources.items()}
        for file, lines in sources.items():
            receive_source(files[file], lines)
        key = sha256(payload).digest()
        known = _arrived.pop(key, None)
        if known is None or _digest(known[0]) != known[1]:  # it may write to arrays that it holds
            function = _Unpickler(payload, files).load()
            known = function, _digest(function)
        _arrived[key], _companions[known[0]] = known, list(files.values())
        if len(_arrived) > MOST_REMEMBERED:
            _arrived.popitem(last=False)
        return known[0]


def _name_here(file: str, lines: list[str]) -> str:
    """Another version of a file that this process has must not hide it."""
    if linecache.getlines(file) in ([], lines):
        return file
    return f"{file} (as pickled, {sha256(''.join(lines).encode()).hexdigest()[:8]})"


def _importable_name(value: Portable) -> tuple[str, str] | None:
    module, name = value.__module__, getattr(value, "__qualname__", "")
    by_value = cloudpickle.list_registry_pickle_by_value()
    if module == "__main__" or any(f"{module}.".startswith(f"{each}.") for each in by_value):
        return None
    return (module, name) if _attribute(sys.modules.get(module), name) is value else None


def _imported(module: str, name: str) -> Any:
    __import__(module)
    return _attribute(sys.modules[module], name)


def _attribute(owner: Any, dotted: str) -> Any:
    for name in dotted.split("."):
        owner = getattr(owner, name, None)
    return owner


def _main_files() -> Iterator[str]:
    """Those that define the functions and classes of `__main__`, which may come as arguments."""
    for value in list(vars(sys.modules["__main__"]).values()):
        members = vars(value).values() if inspect.isclass(value) else [value]
        for member in members:
            function = member.fget if type(member) is property else python_function(member)
            if type(function) is FunctionType and function.__module__ == "__main__":
                yield function.__code__.co_filename
