"""A user's function: found by its name, told apart from its earlier versions, and carried to the workers.

Only a study loads one. A model folder names its code by a digest, which by itself runs nothing.
"""

import difflib
import hashlib
import importlib
import inspect
import io
import linecache
import marshal
import pickle
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle

from bench.system.errors import UserError
from bench.system.reach import Reach, is_own


class Code(NamedTuple):
    digest: str
    pickled: bytes
    """With the user's own modules inside, so that a worker needs none of their files."""
    sources: dict[str, list[str]]
    """The lines of those files, to show a fault's."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        """cloudpickle would drop the names of the files, which a fault must show."""
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


_known: dict[str, Code] = {}
_loaded: dict[str, Callable[..., Any]] = {}


def find_function(name: str, home: Path) -> Callable[..., Any]:
    """By "file.py:function", relative to `home`, or "package.module:function"."""
    where, _, attribute = name.rpartition(":")
    if not (where and attribute.isidentifier()):
        raise UserError(f'build = "{name}" names no function: write "nets.py:build" or "package.module:function".')
    file = (home / Path(where).expanduser()).resolve() if where.endswith(".py") else None
    if file and not file.is_file():
        raise UserError(f'There is no file {file}, which build = "{name}" names: it is relative to the study file.')
    sys.path.insert(0, folder := str(file.parent if file else home.resolve()))
    linecache.checkcache()
    before = set(sys.modules)
    try:
        names = runpy.run_path(str(file), run_name=file.stem + ":") if file else vars(importlib.import_module(where))
    except (Exception, SystemExit) as error:
        raise UserError(f"Cannot load {where}. {located(error, is_loading=True)}") from error
    finally:
        sys.path.remove(folder)
        # Another study's folder may have other files of the same names.
        for imported in sys.modules.keys() - before if file else ():
            if is_own(getattr(sys.modules[imported], "__file__", None)):
                del sys.modules[imported]
    if not callable(function := names.get(attribute)):
        close = difflib.get_close_matches(attribute, [key for key, value in names.items() if callable(value)], 1)
        raise UserError(f"{where} has no function '{attribute}'" + (f": did you mean '{close[0]}'?" if close else "."))
    return function


def register(function: Callable[..., Any]) -> Code:
    """The digest follows what the function does and uses, and not its comments or its place in the file."""
    reach = Reach()
    digest = hashlib.sha256(repr(list(reach.walk(function))).encode()).hexdigest()[:16]
    by_value = [sys.modules[name] for name in reach.modules - cloudpickle.list_registry_pickle_by_value()]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(pickled := io.BytesIO()).dump(function)
    except Exception as error:  # Whatever it refers to raises its own.
        raise UserError(f"The function that builds the network cannot be sent to the workers ({error}).") from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    _loaded[digest] = function
    return remember(Code(digest, pickled.getvalue(), {file: linecache.getlines(file) for file in reach.files}))


def remember(code: Code) -> Code:
    return _known.setdefault(code.digest, code)


def known(digest: str) -> Code | None:
    return _known.get(digest)


def function_of(digest: str) -> Callable[..., Any]:
    if digest not in _known:
        raise UserError("This network is built by its owner's code, which is not at hand. It runs from model.onnx.")
    if digest not in _loaded:
        _loaded[digest] = pickle.loads(_known[digest].pickled)
    return _loaded[digest]


def located(error: BaseException, is_loading: bool = False) -> str:
    """The error in a line, after the user's own line that led to it, if there is one."""
    sources = {file: lines for code in _known.values() for file, lines in code.sources.items()}
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    places += [(error.filename or "", error.lineno or 1)] if isinstance(error, SyntaxError) else []
    cause = f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
    for file, number in reversed(places):
        if file in sources or (is_loading and is_own(file)):
            text = "".join((sources.get(file) or linecache.getlines(file))[number - 1 : number]).strip()
            return f"{Path(file).name}, line {number}, `{text}`: {cause}"
    return cause


def takes_any(function: Callable[..., Any]) -> bool:
    """Keyword, as with `**options`."""
    return any(one.kind is one.VAR_KEYWORD for one in inspect.signature(function).parameters.values())
