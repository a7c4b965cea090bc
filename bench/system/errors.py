"""The error that a user can mend."""

import math


class UserError(Exception):
    """A mistake in the input. The message is one line that names the cause and the remedy."""


def require_known_format(found: int, supported: int, what: str) -> None:
    if found > supported:
        raise UserError(
            f"{what} has format version {found}, and this release reads up to {supported}: upgrade the package."
        )


def too_short(purpose: str, seconds_needed: float) -> UserError:
    enough = math.ceil(1.5 * seconds_needed / 5) * 5
    return UserError(f"--time is too short {purpose}. About --time {enough}s would be enough.")


def too_slow(limit_ms: float, fastest_ms: float) -> UserError:
    return UserError(
        f"No network met --max-latency-ms {limit_ms:g}: the fastest took {fastest_ms:.2g} ms. "
        "Raise the limit, and the study goes on."
    )
