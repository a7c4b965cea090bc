"""The architectures that a suite compares, and what each becomes on another dataset."""

from collections import Counter
from typing import NamedTuple

from bench.config.params import Params
from bench.config.space import Space, ends_or_choices, nearest
from bench.families import FAMILIES
from bench.store.manifest import Manifest
from bench.store.records import Trial
from bench.store.suite import Nominee
from bench.store.summary import Entry, Summary

USUAL_NOMINEES, MOST_NOMINEES = 6, 10
"""Runners-up fill the first. Only winners, and the best of another backbone or family, go beyond."""
LEADERS_WITHOUT_FINALS = 3


class Searched(NamedTuple):
    """A study that has been run."""

    name: str
    manifest: Manifest
    summary: Summary
    trials: list[Trial]


def general_name(params: Params) -> str:
    """Of the architecture on square images that are not flipped, since each dataset decides those."""
    name = _with(params, aspect_ratio=1.0, flips="none").architecture
    # Two studies may each have their own nets.py.
    return f"{name} (code {params.code_digest[:6]})" if params.code_digest else name


def group_of(params: Params) -> str:
    return params.extractor.backbone if params.extractor else params.family


def leaders(summary: Summary) -> list[Entry]:
    """Its finalists, and the best of each backbone or family, best first."""
    firsts = {group_of(entry.params): entry for entry in reversed(summary.ranking)}
    count = len(summary.finalists) or LEADERS_WITHOUT_FINALS
    return [entry for entry in summary.ranking if entry.rank <= count or firsts[group_of(entry.params)] is entry]


def nominate(studies: list[Searched]) -> list[Nominee]:
    """Every winner; the best of each other backbone or family; then runners-up that are no variant of a backbone."""
    places: dict[str, list[tuple[Searched, Entry]]] = {}
    ranked = sorted(((one, entry) for one in studies for entry in leaders(one.summary)), key=lambda at: at[1].rank)
    for study, entry in ranked:
        places.setdefault(general_name(entry.params), []).append((study, entry))
    nominees = sorted(map(_nominee, places.values()), key=lambda one: -len(one.wins_in))
    taken: Counter[str] = Counter()
    turns = {}
    for one in nominees:
        # With many studies, the winners of one backbone must not crowd out the only network of another kind.
        turns[one.name] = 0 if not taken[one.group] else 1 if one.wins_in else 3 if one.params.extractor else 2
        taken[one.group] += 1
    owed = sum(turn < 2 for turn in turns.values())
    wanted = sorted((one for one in nominees if turns[one.name] < 3), key=lambda one: turns[one.name])
    return sorted(wanted[: min(max(owed, USUAL_NOMINEES), MOST_NOMINEES)], key=nominees.index)


def carried(params: Params, to: Searched) -> Params:
    """With that dataset's aspect ratio and flips, as its study would have set them."""
    manifest = to.manifest
    free = Space(params.family, {}, keeps_shape=True).shaped_like(manifest.data.native_size).domains
    own = manifest.spaces.get(params.family, free).get("aspect_ratio", (1.0,))
    ratio = nearest(own, ends_or_choices(free["aspect_ratio"])[0])
    # Cached features cannot be flipped.
    return _with(params, aspect_ratio=ratio, **{} if params.frozen_extractor else {"flips": _flips(to)})


def _flips(study: Searched) -> object:
    """A pilot's, or else those of the best network that was trained on pixels. None can do no harm."""
    trained = (entry.params.model_dump() for entry in study.summary.ranking if not entry.params.frozen_extractor)
    return next((one["flips"] for one in (*study.manifest.piloted.values(), *trained) if "flips" in one), "none")


def _nominee(places: list[tuple[Searched, Entry]]) -> Nominee:
    """Its training settings come from the study that ranks it highest."""
    study, entry = places[0]
    family = FAMILIES[entry.params.family]
    params = family.repeated(next(trial for trial in study.trials if trial.number == entry.trial))
    if family.gains_from_more_rounds(params):
        allowed = study.manifest.spaces.get(params.family, {}).get(params.rounds_field or "", ())
        params = params.with_rounds(max([params.rounds, *map(int, ends_or_choices(allowed))]))
    return Nominee(
        name=general_name(params),
        group=group_of(params),
        params=params,
        leads_in=list(dict.fromkeys(study.name for study, _ in places)),
        wins_in=[study.name for study, entry in places if entry.rank == 1],
    )


def _with(params: Params, **values: object) -> Params:
    """Those of the values that its family has."""
    return params.changed(**{name: value for name, value in values.items() if name in type(params).model_fields})
