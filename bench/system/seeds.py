"""Independent seeds from the study's one."""

import hashlib


def derive_seed(*parts: int | str) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4])
