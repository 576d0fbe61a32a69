"""Runs a Python function in its rewritten form, or as machine code once it is hot."""

from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any
from weakref import finalize

from retrograd.interpreted.hot import Heat
from retrograd.interpreted.loops import loop_site
from retrograd.interpreted.rewriting import definition_of, rewritten
from retrograd.interpreted.runs import is_library, running

_NEVER_HOT = ("numpy", "scipy", "retrograd")


@dataclass(slots=True)
class _Site:
    code: CodeType | None  # None if there is no source, and the function runs as it is
    heat: Heat | None


_sites: dict[int, _Site] = {}  # by the identity of the original code


def entered(function: FunctionType) -> Any:
    run = running()
    if run and (known := run.functions.get(id(function))):
        return known[1]
    site, found = _site_of(function), function
    if site.code:
        found = FunctionType(
            site.code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        found.__kwdefaults__ = function.__kwdefaults__
    made = partial(site.heat.call, function, found) if site.heat and run and run.compiles else found
    if run:
        run.functions[id(function)] = function, made
    return made


def _site_of(function: FunctionType) -> _Site:
    code = function.__code__
    if (site := _sites.get(id(code))) is None:
        site = _sites[id(code)] = _Site(None, None)
        finalize(code, _sites.pop, id(code), None)
        if (definition := definition_of(function)) is not None:
            package = str(function.__globals__.get("__name__")).partition(".")[0]
            may_be_hot = package not in _NEVER_HOT or not is_library(code.co_filename)
            sites = partial(loop_site, code.replace()) if may_be_hot else None
            site.code = rewritten(code, definition, import_module(f"{__package__}.hooks"), sites)
            site.heat = Heat() if may_be_hot else None
    return site
