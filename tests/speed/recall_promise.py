"""Whether `--min-recall` keeps its promise on images that no study has seen, over many seeded studies.

    python tests/speed/recall_promise.py [--seeds 6] [--recall 0.95] [--time 20s]

Each study gets newly drawn noisy images, some with a faint rectangle, and `predict` then runs on 2,000 more.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from measuring import PROGRAM, measure, read_csv, run_study, scratch_folder
from PIL import Image
from scipy.stats import beta, kstest

# Sound images, marked images, and the least and greatest contrast of a mark.
KINDS = {"clean": (450, 300, (35, 45)), "overlapping": (450, 300, (2, 30)), "rare": (700, 40, (6, 40))}
UNSEEN_A_CLASS = 1000
BACKBONE = '[pretrained]\nbackbone = "mobilenetv3_large_100.ra_in1k"\nimage_size = [56, 84]\n'


def draw(folder: Path, sound: int, marked: int, contrast: tuple[int, int], random: np.random.Generator) -> Path:
    for name, count in {"sound": sound, "marked": marked}.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = random.normal(120, 25, (32, 32, 3))
            if name == "marked":
                left, top = random.integers(0, 22, 2)
                pixels[top : top + 10, left : left + 8] += random.uniform(*contrast)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name / f"{number}.png")
    return folder


def one_study(kind: str, family: str, seed: int, args: argparse.Namespace) -> tuple[float, float, int]:
    """The recall and the false alarm rate on unseen images, and the positive images that set the threshold."""
    sound, marked, contrast = KINDS[kind]
    random = np.random.default_rng([seed, *f"{kind} {family}".encode()])
    with scratch_folder() as scratch:
        (scratch / "space.toml").write_text(BACKBONE)
        options = ["--study", scratch / "space.toml", "--data", draw(scratch / "data", sound, marked, contrast, random)]
        options += ["--family", family, "--seed", seed, "--time", args.time, "--precision", "float32"]
        _, summary = run_study([*options, "--min-recall", args.recall, "--tracking-uri", "off"], scratch)
        unseen = draw(scratch / "unseen", UNSEEN_A_CLASS, UNSEEN_A_CLASS, contrast, random)
        measure([*PROGRAM, "predict", scratch / "study", unseen, "--csv", scratch / "out.csv"], scratch)
        flagged = [row["true_label"] for row in read_csv(scratch / "out.csv") if row["label"] == "marked"]
    held_out = summary["operating_point"]["out_of_fold"]["positives"]
    return flagged.count("marked") / UNSEEN_A_CLASS, flagged.count("sound") / UNSEEN_A_CLASS, held_out


def chance_of_less(recall: float, held_out: int, promise: float) -> float:
    """Under sampling alone, the k-th lowest of n gives a recall that is Beta(n + 1 - k, k)."""
    held_out = max(held_out, math.ceil(promise / (1 - promise) - 1e-9))
    rank = math.floor((1 - promise) * (held_out + 1) + 1e-9)
    return float(beta.cdf(recall, held_out + 1 - rank, rank))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--recall", type=float, default=0.95)
    parser.add_argument("--time", default="20s")
    args = parser.parse_args()

    recalls, chances = [], []
    for kind in KINDS:
        for family in ("cnn", "pretrained"):
            studies = np.array([one_study(kind, family, seed, args) for seed in range(args.seeds)])
            recalls += studies[:, 0].tolist()
            chances += [chance_of_less(recall, int(count), args.recall) for recall, _, count in studies]
            print(
                f"{kind}, {family}: mean recall {studies[:, 0].mean():.1%}, false alarms {studies[:, 1].mean():.1%}; "
                f"recalls {' '.join(f'{recall:.1%}' for recall in studies[:, 0])}; held out {studies[:, 2].min():.0f}+",
                flush=True,
            )
    error = np.std(recalls, ddof=1) / len(recalls) ** 0.5
    print(f"{len(recalls)} studies: mean recall {np.mean(recalls):.2%} (standard error {100 * error:.2f} points)")
    print(f"{sum(recall < args.recall for recall in recalls)} fell short; the least likely has p = {min(chances):.3f}")
    print(
        f"lower than sampling explains: p = {kstest(chances, 'uniform', alternative='greater').pvalue:.2f} (Kolmogorov)"
    )


if __name__ == "__main__":
    main()
