"""Models' fingerprints, and how to compare them.

A fingerprint is `stem.rest`, with any suffix such as `-mean-free`. Formats 1 and 2 stored the stem
alone, and the rest is a hash of whatever the stem leaves out.
"""

import re

_REST = re.compile(r"(?<=^[0-9a-f]{16})\.[0-9a-f]{16}")


def same_model(first: str, second: str) -> bool:
    """Whether two fingerprints agree, as far as the older of them goes."""
    return first in (second, _REST.sub("", second)) or second == _REST.sub("", first)
