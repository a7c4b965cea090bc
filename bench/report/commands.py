"""Commands to paste, made from the one that ran the study."""

import re
from dataclasses import dataclass
from itertools import takewhile

from bench.system.shell import shell_words

# Each word keeps the quoting of the shell that it was written for.
_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\S)+""")


@dataclass(frozen=True)
class Command:
    program: str
    options: dict[str, str]
    """By flag, as they are written."""

    @classmethod
    def parse(cls, text: str) -> Command:
        words = _WORD.findall(text)
        program = [*takewhile(lambda word: not word.startswith("--"), words)]
        options: dict[str, str] = {}
        for word in words[len(program) :]:
            flag = word.partition("=")[0] if word.startswith("--") else next(reversed(options))
            options[flag] = f"{options.get(flag, '')} {word}".lstrip()
        return cls(" ".join(program), options)

    def value(self, flag: str) -> str:
        """Still quoted; empty if it is not given."""
        return self.options.get(flag, "")[len(flag) + 1 :]

    def changed(self, changes: dict[str, str | None]) -> Command:
        """None leaves an option out."""
        merged = self.options | {flag: _option(flag, value) for flag, value in changes.items() if value is not None}
        return Command(self.program, {flag: text for flag, text in merged.items() if changes.get(flag, "") is not None})

    def subcommand(self, words: list[str], keeping: tuple[str, ...]) -> Command:
        kept = {flag: text for flag, text in self.options.items() if flag in keeping}
        return Command(f"{self.program} {shell_words(words)}", kept)

    def __str__(self) -> str:
        return " ".join([self.program, *self.options.values()])


def _option(flag: str, value: str) -> str:
    # After a space, a value with a leading dash would be taken for a flag.
    return f"{flag}{'=' if value.startswith('-') else ' '}{shell_words([value])}"
