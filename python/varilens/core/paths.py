"""What counts as a path."""

import os

PathLike = str | os.PathLike[str]
