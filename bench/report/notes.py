"""The words for each kind of note. A reason is a clause, and the others are sentences."""

from bench.store.notes import Kind, Note

_UNAVAILABLE = "its weights could not be had ({})".format
_HOW_LONG = "after the ranking, on {images:,} images for {epochs:.3g} epochs."
WORDS: dict[Kind, str] = {
    "split": "Split: {train:,} to train, {validation:,} to validate, {test:,} to test. Workers: {workers} on {device}.",
    "limited": "--limit kept a stratified sample of {images:,} training and validation images.",
    "sampled": "Architectures are compared on a stratified sample of {images:,} images.",
    "gpu_unused": "The GPU was not used, since {fault}: a build of torch for that card would use it.",
    "own_peaks": "Release 0.1.0 began this study, and scaled each float or 16-bit image by its own peak. A new study, "
    "with --name and --from, gives them one scale.",
    "all_trials": "This study has all its trials, so no more are trained: raise --trials for that.",
    "finals_lost": "The record of the last finals is damaged, so they are held again.",
    "no_finals": "A longer --time would leave room for finals.",
    "finals_shortened": "To fit the time, the finals trained whole networks for {share:.0%} of their trials' epochs.",
    "piloted": "A pilot training settled {settings} for the {family} trials.",
    "finalists_dropped": "{count} of the finalists stayed screened, since a fold failed or ran out of time.",
    "partly_trained": "The winner was trained on {images:,} of the {of:,} training and validation images: a longer "
    "--time would use more.",
    "no_onnx": "The winner has no ONNX form ({error}), so `predict` will run it with torch.",
    "listed_left": "{left} of the {rows} listed trials did not fit the time: the same command goes on.",
    "not_inherited": "Rank {rank} of --from, '{architecture}', was not tried: {because}.",
    "backbone_left_out": "The backbone {backbone} was left out: {because}.",
    "size_left_out": "{backbone} was left out at {size}: {because}.",
    "unusable_backbone": "Cannot use the backbone '{backbone}': {because}.",
    "not_compared": (
        "The winner was not compared with that of '{study}', for want of time, of a model or of images that neither "
        "was trained on: `evaluate` compares them on any labelled photos."
    ),
    "winner_stays": "The winner stays as it was, since {because}.",
    "unknown_backbone": "timm knows no weights of that name on the hub",
    "hub_refused": _UNAVAILABLE("the hub answered {status} for {repository}; {advice}"),
    "hub_unreachable": _UNAVAILABLE("the hub cannot be reached"),
    "hub_unwritable": _UNAVAILABLE("cannot write to {folder}: {fault}; free some space, or set HF_HOME elsewhere"),
    "job_failed": "{error}",
    "weights_late": "its weights did not arrive in time",
    "no_time": "there was no time to try it",
    "too_large": "it is above --max-params or --max-size-mb at every depth",
    "too_slow": "it is slower than --max-latency-ms at every depth and size",
    "features_costly": "its features would take too much of the time (about --time {seconds}s would do)",
    "features_late": "its features were not ready in time",
    "outside_space": "it is outside what this study searches",
    "over_limits": "it is above --max-latency-ms, --max-params or --max-size-mb",
    "needs_budget": "it needs more {option}, or a looser limit",
    "no_backbone": "its backbone was left out",
    "features_lost": "its features of {backbone} did not fit the time; what was computed is kept for the next run",
    "backbone_lost": "its backbone {backbone} could not be had; run again with the network, or more --time",
    "fold_failed": "one of its folds failed in the new finals; run again",
    "finals_too_long": "--time is too short to hold the finals again; about --time {seconds}s would do",
    "leader_undertrained": "there was time to train the leader of the new finals, '{architecture}', on only "
    "{images:,} images against the winner's {of:,}; give it more --time",
    "pending": "the study was stopped first; the same command trains it",
    "turned_off": "turned off",
    "above_limit": "above the parameter limit",
    "too_long": "it would take about {seconds:,.0f} s, longer than the search; --baselines runs it",
    "cut_off": "it took longer than the search; --baselines runs it to its end",
    "own_weights": "Trial {trial}'s own weights, trained on {images:,} images.",
    "repeated": "Trial {trial}'s weights were not kept: it was trained again, on {images:,} images.",
    "recipe": "Trained by its recipe.",
    "first_fold": "Trained on {images:,} images, as the first fold of the finals.",
    "last_fit": "Trained again " + _HOW_LONG,
    "solved": "Its head was solved again after the ranking, on {images:,} images.",
    "trained_further": "{because} Then trained further " + _HOW_LONG,
    "committee": "{because} It is {members} such networks, trained apart, with their outputs averaged.",
    "one_member": "{because} Only the first is kept, as together they are above a limit.",
    "shipped_committee": "The winner ships as {members} networks of its architecture with their outputs averaged. Its "
    "test score, latency and size are theirs together; the finals compared single networks.",
    "stored": "{sentence}",
}
_HUB_ADVICE = {
    **dict.fromkeys((401, 403), "accept its terms on the hub, and set HF_TOKEN"),
    404: "it has no such safetensors file",
    429: "it limits this address's requests: try later, or set HF_TOKEN",
}
_WANT_OF_TIME = {
    "no_finals", "finals_shortened", "partly_trained", "listed_left",
    "no_time", "weights_late", "features_costly", "features_late",
}  # fmt: skip
_TO_MEND = {
    "gpu_unused", "no_onnx", "listed_left", "own_peaks", "unknown_backbone", "hub_refused", "hub_unreachable",
    "hub_unwritable", "job_failed",
}  # fmt: skip


def is_for_want_of_time(remark: Note) -> bool:
    return (remark.because or remark).kind in _WANT_OF_TIME


def calls_for_action(remark: Note) -> bool:
    return (remark.because or remark).kind in _TO_MEND


def words(remark: Note | str) -> str:
    if isinstance(remark, str):
        return remark
    advice = _HUB_ADVICE.get(int(remark.facts.get("status", 0)), "try later")
    return WORDS[remark.kind].format(**remark.facts, because=words(remark.because or ""), advice=advice)
