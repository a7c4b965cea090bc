"""What of the user's own code a function reaches, so that a change to any of it is noticed."""

import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_LIBRARIES = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]
_PRODUCT = Path(__file__).resolve().parents[1]


def is_own(file: str | None) -> bool:
    """Not a library's. A notebook's cells count, though their names are no files."""
    if not file or file.startswith("<frozen"):
        return False
    path = Path(file).resolve()
    return "site-packages" not in path.parts and not any(map(path.is_relative_to, (*_LIBRARIES, _PRODUCT)))


class Reach:
    """The user's own functions, classes and values that something refers to. Libraries count by their names."""

    def __init__(self) -> None:
        self.files: set[str] = set()
        self.modules: set[str] = set()
        self._visited: set[int] = set()

    def walk(self, value: Any, names: tuple[str, ...] = ()) -> Iterator[object]:
        if isinstance(value, bool | int | float | str | bytes | None):
            yield value
        elif isinstance(value, tuple | list | set | frozenset | dict):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            for item in value.items() if isinstance(value, dict) else items:
                yield from self.walk(item, names)
        elif isinstance(value, CodeType):
            yield value.co_code, value.co_names
            yield from self.walk(value.co_consts)
        elif isinstance(value, partial):
            yield from self.walk((value.func, value.args, value.keywords))
        elif isinstance(value, ModuleType):
            yield value.__name__
            if self._enter(value, value.__name__, getattr(value, "__file__", None), names):
                yield from self.walk([vars(value)[name] for name in names if name in vars(value)], names)
        elif isinstance(value, FunctionType | type):
            yield value.__qualname__
            yield from self._function(value) if isinstance(value, FunctionType) else self._class(value)
        elif inner := getattr(value, "__func__", None) or getattr(value, "fget", None):
            yield from self.walk(inner)
        else:
            yield from self.walk(type(value))

    def _function(self, function: FunctionType) -> Iterator[object]:
        if self._enter(function, function.__module__, function.__code__.co_filename):
            names = tuple(dict.fromkeys(_names_in(function.__code__)))
            used = [function.__globals__[name] for name in names if name in function.__globals__]
            enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
            parts = function.__code__, function.__defaults__, function.__kwdefaults__, used, enclosed
            yield from self.walk(parts, names)

    def _class(self, kind: type) -> Iterator[object]:
        module = sys.modules.get(kind.__module__)
        is_unfiled = module is None or kind.__module__ == "__main__"
        if self._enter(kind, kind.__module__, "unfiled" if is_unfiled else getattr(module, "__file__", None)):
            own = [one for name, one in vars(kind).items() if not name.startswith("__") or callable(one)]
            yield from self.walk([*kind.__bases__, *own])

    def _enter(self, value: object, module: str, file: str | None, names: tuple[str, ...] = ()) -> bool:
        if not (file and is_own(file)) or (key := hash((id(value), names))) in self._visited:
            return False
        self._visited.add(key)
        self.files.add(file)
        self.modules |= {module} & sys.modules.keys() - {"__main__"}
        return True


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
