"""What a study says of the winner of the study that it was run `--from`."""

from bench.store.predecessor import Predecessor
from bench.system.notation import METRIC_NAMES, counted, difference_range, percent, points


def predecessor_sentence(record: Predecessor) -> str:
    gain = record.gain
    verdict = "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "not separable from"
    images = counted(record.images, "test image")
    if record.images < record.eligible:
        images = f"a sample of {record.images:,} of the {record.eligible:,} test images"
    caveats = {
        "thresholds as shipped": record.has_threshold,
        f"{counted(record.unknown, 'image')} of classes new to it left out": record.unknown,
        f"near copies of {record.unchecked:,} of its training images not looked for": record.unchecked,
    }
    details = "".join(f"; {caveat}" for caveat, applies in caveats.items() if applies)
    return (
        f"The winner is {verdict} that of '{record.study}': {percent(record.new_score.value)} against "
        f"{percent(record.old_score.value)} {METRIC_NAMES[record.metric]} on {images} that neither was trained on "
        f"(difference {points(gain.value)} points, 95% interval {difference_range(gain)}{details})."
    )
