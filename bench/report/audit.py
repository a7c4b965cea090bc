"""The audit in words."""

from bench.data.audit import Audit, Finding

EXAMPLES_A_LINE = 2
CLASSES_A_LINE = 10
SMALL_CLASS = 10
IMBALANCE = 3


def audit_lines(audit: Audit, examples: int = EXAMPLES_A_LINE) -> list[str]:
    """Plain sentences. They hold the user's file names, so they are not markup."""
    lines = [*[f"Read as {audit.layout}."] * bool(audit.layout), *_balance(audit), _sizes(audit)]
    if audit.brightness:
        lines.append("Float and 16-bit images are scaled from {:g} (black) to {:g} (white).".format(*audit.brightness))
    if audit.given_counts:
        sides = ", ".join(f"{count:,} {side}" for side, count in audit.given_counts.items())
        lines.append(f"The data's own split is kept: {sides}.")
    if audit.user_groups:
        lines.append(f"Named groups, each kept on one side: {audit.user_groups:,}.")
    for title, finding in audit_findings(audit).items():
        shown = finding.examples[:examples]
        more = f"; and {finding.count - len(shown):,} more" if finding.count > len(shown) else ""
        lines.append(f"{title}: {finding.count:,}" + (f" ({'; '.join(shown)}{more})." if shown else "."))
    if audit.look_alikes:
        lines.append(
            f"{audit.look_alikes:,} images are much alike, as under a fixed camera, and are not taken for copies. "
            "If some show the same object, name those with --group-by."
        )
    copies = audit.exact_copies, audit.near_copies, audit.turned_copies, audit.exported_copies
    if audit.largest_group > 1:
        lines.append(f"The largest group that is kept on one side has {audit.largest_group:,} images.")
    if not (audit.unreadable.count or audit.look_alikes or any(finding.count for finding in copies)):
        lines.append("No unreadable files and no copies were found.")
    return lines


def audit_findings(audit: Audit) -> dict[str, Finding]:
    """Those that are not empty, by their titles."""
    titled = {
        "Unreadable files, left out": audit.unreadable,
        "Not used": audit.ignored,
        "Exact copies, kept on one side": audit.exact_copies,
        "Near copies, kept on one side": audit.near_copies,
        "Mirrored or turned copies, kept on one side": audit.turned_copies,
        "Versions of one photo by their names, kept on one side": audit.exported_copies,
        "Labels that differ only in case": audit.spellings,
        "Sets of copies with conflicting labels": audit.conflicts,
        "Leaks into the data's own validation or test set, left out": audit.leaks,
    }
    return {title: finding for title, finding in titled.items() if finding.count}


def _balance(audit: Audit) -> list[str]:
    counts = audit.class_counts
    if not counts:
        return []
    fewest, most = min(counts, key=counts.__getitem__), max(counts, key=counts.__getitem__)
    detail = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
    if len(counts) > CLASSES_A_LINE:
        spread = f"from {counts[fewest]:,} in {fewest} to {counts[most]:,} in {most}"
        detail = spread if counts[fewest] < counts[most] else f"{counts[most]:,} each"
    lines = [f"{sum(counts.values()):,} images in {len(counts):,} classes: {detail}."]
    if counts[most] >= IMBALANCE * counts[fewest]:
        lines.append(f"Unbalanced: {most} has {counts[most] / counts[fewest]:.0f} times the images of {fewest}.")
    if small := [name for name, count in counts.items() if count < SMALL_CLASS]:
        names = ", ".join(small[:CLASSES_A_LINE]) + (" and more" if len(small) > CLASSES_A_LINE else "")
        lines.append(f"Classes with fewer than {SMALL_CLASS} images, whose scores will say little: {names}.")
    return lines


def _sizes(audit: Audit) -> str:
    smallest, median, largest = (f"{w}×{h}" for w, h in (audit.smallest_size, audit.median_size, audit.largest_size))
    colour = "Grey" if audit.channels == 1 else "Colour"
    if smallest == median == largest:
        return f"{colour}, {median} pixels."
    return f"{colour}, from {smallest} to {largest} pixels, typically {median}."
