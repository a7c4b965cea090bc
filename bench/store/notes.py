"""What a study remarks on, and why it declines something, as values. `report.notes` has their words."""

from typing import Literal

from bench.config.validation import Frozen

Kind = Literal[
    "limited", "sampled", "gpu_unused", "own_peaks", "no_finals", "finalists_dropped", "partly_trained", "no_onnx",
    "listed_left", "not_inherited", "backbone_left_out", "size_left_out", "split", "all_trials", "finals_lost",
    "finals_shortened", "piloted", "shipped_committee",
    # Why a backbone or an inherited finalist is left out.
    "unknown_backbone", "hub_refused", "hub_unreachable", "hub_unwritable", "job_failed", "weights_late", "no_time",
    "too_large", "too_slow", "features_costly", "features_late", "outside_space", "over_limits", "needs_budget",
    "no_backbone", "unusable_backbone", "winner_stays", "not_compared",
    # Why the winner stays.
    "features_lost", "backbone_lost", "fold_failed", "finals_too_long", "leader_undertrained",
    # Why a baseline has no scores.
    "pending", "turned_off", "above_limit", "too_long", "cut_off",
    # Where weights come from.
    "own_weights", "repeated", "recipe", "first_fold", "last_fit", "trained_further", "stored",
    "committee", "one_member", "solved",
]  # fmt: skip


class Note(Frozen):
    kind: Kind
    facts: dict[str, int | float | str] = {}
    because: Note | None = None


def note(kind: Kind, because: Note | None = None, **facts: int | float | str) -> Note:
    return Note(kind=kind, facts=facts, because=because)


class Declined(Exception):
    def __init__(self, reason: Note) -> None:
        self.reason = reason
