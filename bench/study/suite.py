"""A suite: several studies under one budget, then their leading architectures on one another's data."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.console import Console

from bench.config.options import Options
from bench.config.spec import Spec
from bench.config.study_file import find_study_file, read_study_file
from bench.config.validation import validated
from bench.data.locate import locate_data
from bench.report.display import displayed
from bench.report.terminal_table import print_text
from bench.schedule.budget import CLOSING_SECONDS
from bench.schedule.suite import COLUMN_WEIGHT, study_share
from bench.store.records import Trial
from bench.store.study_folder import StudyFolder
from bench.store.suite import SuiteRecord, digest
from bench.study.run import checked_folder, run, study_console
from bench.system.errors import UserError
from bench.system.shell import shell_words

if TYPE_CHECKING:
    from bench.report.comparison import Comparison
    from bench.study.suite_result import SuiteResult

_IN_THE_FILE = "set {} in each study file".format
FOR_ONE_STUDY = {
    "data": "write a study file for each dataset with `init`",
    "test_data": _IN_THE_FILE("test_path under [data]"),
    "group_by": _IN_THE_FILE("group_by under [data]"),
    "path_column": _IN_THE_FILE("path_column under [data]"),
    "label_column": _IN_THE_FILE("label_column under [data]"),
    "positive": _IN_THE_FILE("positive under [aim]"),
    "custom": _IN_THE_FILE("build under [custom]"),
    "name": "each is named after its file, and --results keeps a suite apart",
    "from_study": "run each study with it alone first",
    "only": "run each study with it alone, and compare them with `report`",
}


class Member(NamedTuple):
    options: Options
    spec: Spec
    folder: StudyFolder

    @property
    def name(self) -> str:
        return self.folder.path.name


def run_suite(
    studies: Sequence[str | Path],
    *,
    on_trial: Callable[[Trial], None] | None = None,
    quiet: bool = False,
    **options: Any,
) -> SuiteResult:
    """Runs or continues each study, trains their leaders on one another's data, and returns the comparison.

    The options are those of `run_study` that suit several studies. `time` is for the whole call.
    """
    if isinstance(studies, str | Path) or len(studies) < 2:
        raise UserError("run_suite takes a list of two or more studies: for one, use run_study.")
    _refuse_options_for_one(options)
    chosen = validated(Options, options, "run_suite")
    compared = run_together(studies, chosen, time.time(), "run-bench", study_console(quiet), on_trial)
    from bench.study.suite_result import SuiteResult

    return SuiteResult(*compared)


def run_together(
    studies: Sequence[str | Path],
    options: Options,
    started: float,
    program: str,
    console: Console,
    on_trial: Callable[[Trial], None] | None = None,
) -> tuple[Comparison, Path]:
    """`started` is the Unix time from which `--time` counts."""
    _refuse_options_for_one(dict(options))
    members, results = _members(studies, options), options.results.expanduser()
    names, seconds = [member.name for member in members], [one.options.seconds(one.spec) for one in members]
    # Nothing is trained before all the data is known to be there.
    started += sum(_located(member, console) for member in members)
    deadline = math.inf if options.time is None else started + (seconds[0] or math.inf)

    command = options.command(f"{program} {shell_words(['--study', *map(str, studies)])}").strip()
    request = digest(options.command(""), sorted(member.spec.file.read_bytes() for member in members))
    record = _stored(results, names) or SuiteRecord(command=command)
    is_resumed = record.unfinished == request
    record = record.changed(command=command, unfinished=request, searched=record.searched if is_resumed else {})
    waiting = [member for member in members if not _has_ended(member, record)]
    for place, member in enumerate(members, 1):
        if member not in waiting:
            print_text(console, f"Study {place} of {len(members)}: {member.name} had ended before the interruption.")
            continue
        print_text(console, f"Study {place} of {len(members)}: {member.name}", "bold cyan")
        share = study_share(len(waiting) - waiting.index(member), len(members))
        finished, excused = _run_member(member, share, deadline, program, console, on_trial)
        record, deadline = record.changed(searched=record.searched | {member.name: finished}), deadline + excused
        record.write(results, names)

    from bench.study.comparing import compare_stored
    from bench.study.suite_table import fill_table

    if options.time is None:
        deadline = time.time() + COLUMN_WEIGHT * sum(own or math.inf for own in seconds)
    print_text(console, "Training each study's leading architectures on all the datasets", "bold cyan")
    with displayed(console) as watcher:
        fill_table(record, [member.folder for member in members], options, deadline, is_resumed, watcher)
    return compare_stored([member.folder for member in members], console)


def _refuse_options_for_one(options: dict[str, Any]) -> None:
    for name, remedy in FOR_ONE_STUDY.items():
        if options.get(name) is not None:
            flag = name.removesuffix("_study").replace("_", "-")
            raise UserError(f"--{flag} is for one study, and a suite has several: {remedy}.")


def _members(studies: Sequence[str | Path], options: Options) -> list[Member]:
    members: dict[str, Member] = {}
    for study in studies:
        own = validated(Options, dict(options) | {"study": study}, "Options")
        spec = read_study_file(find_study_file(study))
        member = Member(own, spec, checked_folder(own, spec))
        # On some systems, names that differ only in case are one folder.
        if members.setdefault(member.name.casefold(), member) is not member:
            raise UserError(f"Two of the studies are named '{member.name}': list each once, or rename one's file.")
    return list(members.values())


def _located(member: Member, console: Console) -> float:
    """The seconds that its download took, which are outside `--time`."""
    data, before = member.options.data_spec(member.spec), time.time()
    downloads = [(download.url, download.checksum) for download in data.download]
    try:
        with displayed(console) as watcher:
            locate_data(
                data.shared_with or member.spec.file.stem, data.path, downloads, data.generator, watcher.progress
            )
    except UserError as error:
        instead = " In a suite, path under [data] in the study file stands for --data." * ("--data" in str(error))
        raise UserError(f"{member.name}: {error}{instead}") from error
    return time.time() - before if downloads else 0


def _stored(results: Path, names: list[str]) -> SuiteRecord | None:
    """None too if it is damaged: all of it can be measured again."""
    with suppress(UserError):
        return SuiteRecord.read(results, names)
    return None


def _has_ended(member: Member, record: SuiteRecord) -> bool:
    with suppress(UserError):
        return (
            member.name in record.searched and member.folder.read_summary().run.finished >= record.searched[member.name]
        )
    return False


def _run_member(
    member: Member,
    share: float,
    deadline: float,
    program: str,
    console: Console,
    on_trial: Callable[[Trial], None] | None,
) -> tuple[str, float]:
    """When it ended, and the seconds of the baselines that were asked for, which are outside `--time`."""
    options, started = member.options, time.time()
    if deadline < math.inf:
        seconds = max(1, round(share * (deadline - started)))
        options = options.changed(time=f"{seconds}s", baselines=bool(options.baselines))
    try:
        with displayed(console) as watcher:
            summary, _ = run(options, started, program, watcher, on_trial)
    except UserError as error:
        part = f" That is for this study alone, which gets {share:.0%} of the suite's."
        raise UserError(f"{member.name}: {error}{part * (deadline < math.inf and '--time' in str(error))}") from error
    from bench.report.answer import headline

    print_text(console, headline(summary), "bold")
    console.print()
    excused = max(0.0, time.time() - started - summary.run.seconds - CLOSING_SECONDS) if options.baselines else 0
    return summary.run.finished, excused
