"""What every compiled callable shares: its function's name, docstring and signature."""

import functools
import types
from collections.abc import Callable
from typing import Any

from retrograd.api.dispatch import dispatcher_for
from retrograd.api.options import parse_options


class Compiled:
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.options = options
        self._dispatcher = dispatcher_for(function, parse_options(options))

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<retrograd {type(self).__name__} of {self.function!r}>"
