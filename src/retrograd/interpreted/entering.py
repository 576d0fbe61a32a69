"""Runs a Python function in its rewritten form, or as machine code once it is hot."""

from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any
from weakref import finalize

from retrograd.interpreted.hot import Heat
from retrograd.interpreted.iterations import iteration_in
from retrograd.interpreted.loops import loop_site
from retrograd.interpreted.outlines import Body
from retrograd.interpreted.rewriting import definition_of, rewritten
from retrograd.interpreted.runs import is_library, running, survey, watcher
from retrograd.interpreted.surveys import survey_of

_NEVER_HOT = ("numpy", "scipy", "retrograd")


@dataclass(slots=True)
class _Site:
    code: CodeType | None  # None if there is no source
    heat: Heat | None


class _Sites:
    def __init__(self, body: Body, is_surveyed: bool) -> None:
        self.loop, self.iteration = partial(loop_site, body), partial(iteration_in, body)
        self.survey = partial(survey_of, body) if is_surveyed else lambda _: None


# By the identity of the original code, and whether `explain` is asking.
_sites: dict[tuple[int, bool], _Site] = {}


def entered(function: FunctionType, is_always: bool = False) -> Any:
    """`is_always` says that it is entered whatever its arguments are."""
    run = running()
    if run and (known := run.functions.get(id(function))):
        return known[1]
    if run and (watching := watcher.get()) and (probed := watching.enter(function)):
        run.functions[id(function)] = [function, probed, is_always]
        return probed
    site, found = _site_of(function), function
    if site.code:
        found = FunctionType(
            site.code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        found.__kwdefaults__ = function.__kwdefaults__
    elif not is_library(function.__code__.co_filename):
        found = import_module(f"{__package__}.sourceless").with_hooked_globals(function)
    made = partial(site.heat.call, function, found) if site.heat and run and run.compiles else found
    if run:
        run.functions[id(function)] = [function, made, is_always]
    return made


def _site_of(function: FunctionType) -> _Site:
    code = function.__code__
    if (site := _sites.get(key := (id(code), survey.get() is not None))) is None:
        site = _Site(None, None)
        if (definition := definition_of(function)) is not None:
            package = str(function.__globals__.get("__name__")).partition(".")[0]
            may_be_hot = package not in _NEVER_HOT or not is_library(code.co_filename)
            sites: Any = _Sites(Body(code.replace(), definition), key[1]) if may_be_hot else None
            site.code = rewritten(code, definition, import_module(f"{__package__}.hooks"), sites)
            site.heat = Heat() if may_be_hot else None
        _sites[key] = site
        finalize(code, _sites.pop, key, None)
    return site
