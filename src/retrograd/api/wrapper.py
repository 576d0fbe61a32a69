"""What every compiled callable shares: its function's name and signature, and the way of a call."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, Self
from weakref import WeakSet

from retrograd.api.pickling import Portable
from retrograd.compiler.options import inherited, options_for
from retrograd.compiler.specialisation import Specialisation
from retrograd.dispatch.call import Call
from retrograd.dispatch.dispatcher import Dispatcher, dispatcher_for, objects_held
from retrograd.dispatch.fast_path.shortcuts import CallShape, shortcut_for
from retrograd.dispatch.fast_path.stages import Stages
from retrograd.language.signatures import signature_of

MOST_SHORTCUTS = 8
PATIENCE = 32  # after so many calls have missed the shortcuts, only one in so many adds another


class Compiled(Portable):
    # A slot lets each instance be called through its own shortcuts, with no Python frame between.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., Any]
    _misses = _shortcuts = 0

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.options = inherited(function) | options
        self.__call__ = self._dispatch
        _ = self.dispatcher  # which checks the function and the options

    @functools.cached_property
    def dispatcher(self) -> Dispatcher:
        return dispatcher_for(self.function, options_for(self.function, self.options))

    @functools.cached_property
    def _met(self) -> WeakSet[Specialisation]:
        return WeakSet()

    @classmethod
    def _blank(cls) -> Self:
        made = super()._blank()
        made.__call__ = made._dispatch
        return made

    def __getstate__(self) -> dict[str, Any]:
        local = "dispatcher", "_met", "_misses", "_shortcuts"
        return {name: value for name, value in vars(self).items() if name not in local}

    def _run(self, call: Call) -> Any:
        raise NotImplementedError

    def _stages(self, call: Call) -> Stages:
        """The same as `_run`, for any call that differs from this one only in its leaves."""
        return [self._long_way(call)]

    def _long_way(self, call: Call) -> Callable[..., Any]:
        like = call.on([])
        like.flat.instances, like.flat.containers = [], []  # the caller's data must not stay alive
        return lambda *leaves: self._run(like.on(list(leaves)))

    def _dispatch(self, /, *args: Any, **keywords: Any) -> Any:
        return self._compiled(self.dispatcher.prepare(args, keywords), len(args), keywords)

    def _compiled(self, call: Call, count: int, keywords: dict[str, Any]) -> Any:
        result = self._run(call)
        self._misses += 1
        # Not on the first call, which for `grad(f)(x)` is also the last.
        if 1 < self._misses < PATIENCE or self._misses % PATIENCE == 0:
            self._add_shortcut(call, (count, tuple(keywords)))
        return result

    def _add_shortcut(self, call: Call, shape: CallShape) -> None:
        if call.specialisation not in self._met and objects_held(call.flat.kinds):
            self._met.add(call.specialisation)  # only an object that comes back is worth keeping
            return
        earlier = self.__call__ if self._shortcuts % MOST_SHORTCUTS else self._dispatch
        if shortcut := self._shortcut(call, shape, earlier):
            self.__call__ = shortcut
            self._shortcuts += 1

    def _shortcut(self, call: Call, shape: CallShape, otherwise: Callable[..., Any]) -> Any:
        return shortcut_for(call, self.dispatcher.bind, shape, self._stages, otherwise)

    @property
    def __signature__(self) -> inspect.Signature:
        return signature_of(self.function)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<retrograd {type(self).__name__} of {self.function!r}>"
