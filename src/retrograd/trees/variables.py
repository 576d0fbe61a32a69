"""A global or an attribute of a class, as an object whose one field can be assigned."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Variable:
    owner: type | dict[str, Any]  # a class, or the globals of a module
    name: str

    def read(self, default: Any) -> Any:
        if isinstance(self.owner, dict):
            return self.owner.get(self.name, default)
        return getattr(self.owner, self.name, default)

    def write(self, value: Any) -> None:
        if isinstance(self.owner, dict):
            self.owner[self.name] = value
        else:
            setattr(self.owner, self.name, value)
