"""What both backends use to make a fingerprint, whose form `core/identity.py` gives."""

from collections.abc import Callable
from contextlib import suppress

from xxhash import xxh3_64_hexdigest

from varilens.store import cache

_QUICK_BYTES = 2**25  # so few are hashed in no time, by any hash


def extended(fingerprint: str, more: object) -> str:
    """A stem or a whole fingerprint, made to depend on the `repr` of something more."""
    rest = xxh3_64_hexdigest(repr((fingerprint, more)).encode())
    suffix = "".join(fingerprint.partition("-")[1:])
    return f"{fingerprint[:16]}.{rest}{suffix}"


def remembered(compute: Callable[[], str], checksum: Callable[[], str], size: int) -> str:
    """A slow hash of `size` bytes of weights, looked up by a fast one of them all.

    Stored results fix the stem as a SHA-256. Each is kept as an empty file's name, so there are no
    contents to be damaged.
    """
    if size < _QUICK_BYTES:
        return compute()
    folder, key = cache.root() / "fingerprints", checksum()
    with suppress(OSError, StopIteration):
        return next(folder.glob(f"{key}=*")).name.partition("=")[2]
    found = compute()
    with suppress(OSError):  # a cache that cannot be written costs only time
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{key}={found}").touch()
    return found
