"""Commands that the product prints for the user to paste."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterable


def shell_words(words: Iterable[str]) -> str:
    """Quoted for this system's shell. Windows' cmd knows only double quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    # `list2cmdline` quotes only for spaces, and would leave & or ( to the shell.
    return " ".join(
        word if re.fullmatch(r"[\w.:/\\=+-]+", word) else '"' + subprocess.list2cmdline([" " + word])[2:]
        for word in words
    )
