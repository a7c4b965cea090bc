"""A page replaces only one that the same command wrote."""

from pathlib import Path

from bench.export.ownership import _is_taken
from bench.system.errors import UserError

BYTES_BEFORE_THE_MARK = 2**18
"""At most. The style sheet comes first."""


def check_page_target(path: Path, option: str, command: str, mark: str) -> None:
    if _is_taken(path, option):
        with path.open("rb") as file:
            if mark.encode() not in file.read(BYTES_BEFORE_THE_MARK):
                raise UserError(f"{path} exists and is not a page that `{command}` wrote: give {option} another name.")
