"""Globals and attributes of classes that compiled code assigns.

The first assignment starts translation again. From then on the name is the one field of a captured
object, which is read afresh for each call and written back after it.
"""

from types import ModuleType
from typing import Any

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import read_fixed
from retrograd.frontend.core.layouts import Restart
from retrograd.frontend.core.values import Instance, Object
from retrograd.frontend.objects.instances import load_field, store_field
from retrograd.trees.variables import Variable


def variable_of(frame: Frame, owner: Any, name: str) -> Object | None:
    """What it holds, if it is assigned. `owner` is a class, a module or a module's globals."""
    variables = frame.session.layouts.variables
    for each in owner.__mro__ if isinstance(owner, type) else [_namespace(owner)]:
        if variable := variables.get((id(each), name)):
            return load_field(frame, _captured(frame, variable), name)
        if isinstance(each, type) and name in vars(each):
            break
    return None


def assign_variable(frame: Frame, owner: Any, name: str, value: Object) -> None:
    variables, owner = frame.session.layouts.variables, _namespace(owner)
    if (key := (id(owner), name)) not in variables:
        variables[key] = Variable(owner, name)
        raise Restart
    store_field(frame, _captured(frame, variables[key]), name, value)


def _namespace(owner: Any) -> Any:
    return vars(owner) if isinstance(owner, ModuleType) else owner


def _captured(frame: Frame, variable: Variable) -> Instance:
    held = read_fixed(frame, variable)
    assert isinstance(held, Instance)
    return held
