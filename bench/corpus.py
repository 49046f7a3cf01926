"""Peak memory of `varilens layer` as more tokens are taken from one large file.

python -m bench.corpus [MODEL]
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.common import MODELS, SHARED, announce, command, print_table

TOKENS = (500_000, 5_000_000)
COPIES = 7  # of the six books: 25 MB, and over 5 million tokens


def measure(model: str, folder: Path) -> Iterator[tuple[str, float, float]]:
    books = sorted((SHARED / "text/books").glob("*.txt"))
    corpus = folder / "books.txt"
    corpus.write_text("\n\n".join(book.read_text("latin-1") for book in books) * COPIES, "utf-8")
    for tokens in TOKENS:
        seconds, peak = command(
            *("layer", model, "--layer", 0, "--factors", 10, "--corpus", corpus),
            *("--tokens", tokens, "--out", folder / f"layer-{tokens}"),
            VARILENS_CACHE=str(folder / "cache"),  # GPT-2's states need 17 GB here
        )
        yield f"{tokens:,}", seconds, peak


def main() -> None:
    announce()
    model = sys.argv[1] if len(sys.argv) > 1 else MODELS["gpt2"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Tokens", "Seconds", "Peak, GB"], measure(model, Path(folder)))


if __name__ == "__main__":
    main()
