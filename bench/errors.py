"""The error that a user can mend."""


class UserError(Exception):
    """A mistake in the input. The message is one line that names the cause and the remedy."""


def require_known_format(found: int, supported: int, what: str) -> None:
    if found > supported:
        raise UserError(
            f"{what} has format version {found}, and this release reads up to {supported}: upgrade the package."
        )
