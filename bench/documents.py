"""`score` beside PyTorch, and axes of documents beside Turftopic's S³ and NMF."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import varilens as vl
from bench import common

TEXT, EMBEDDER, LAYER = common.SHARED / "text", "sentence-transformers/all-MiniLM-L6-v2", 8
_TOPICS, _WORDS = (20, 50), 10


def sentences() -> list[str]:
    files = sorted(TEXT.glob("subjectivity/*.txt"))
    return [line for path in files for line in path.read_text("utf-8").strip().split("\n")]


def passages() -> list[str]:
    """MASC, 80 words at a time."""
    lines = (x for path in sorted(TEXT.glob("masc/*")) for x in path.read_bytes().splitlines())
    texts = (json.loads(line)["text"].split() for line in lines)
    return [" ".join(words[n : n + 80]) for words in texts for n in range(0, len(words), 80)]


def speed() -> Iterator[list[Any]]:
    import torch
    from transformers import AutoModel, AutoTokenizer

    yield ["texts", "our seconds", "PyTorch's", "ratio", "largest difference"]
    model, texts = vl.load_model("gpt2", "float32"), sentences()[::10] + passages()[::20]
    axes = vl.study_lens(model, LAYER, corpus=TEXT / "books", tokens=16_384).at()
    tokenizer, stock = AutoTokenizer.from_pretrained("gpt2"), AutoModel.from_pretrained("gpt2")
    tokenizer.pad_token, stock.h, stock.ln_f = "!", stock.h[:LAYER], torch.nn.Identity()

    @torch.inference_mode()
    def padded() -> np.ndarray:
        order, means = np.argsort([len(x) for x in tokenizer(texts).input_ids]), []
        for first in range(0, len(texts), 32):
            some = [texts[n] for n in order[first : first + 32]]
            batch = tokenizer(some, padding=True, return_tensors="pt")
            states, mask = stock(**batch, use_cache=False)[0], batch.attention_mask[:, 1:, None]
            means.append((states[:, 1:] * mask).sum(dim=1) / mask.sum(dim=1))
        return axes.scores(torch.cat(means).numpy()[np.argsort(order)])

    ours, scored = common.timed(lambda: vl.score(model, texts, axes, window=model.context))
    theirs, expected = common.timed(padded)
    yield [len(texts), ours, theirs, theirs / ours, np.abs(scored.scores - expected).max()]


def memory() -> Iterator[list[Any]]:
    """At layer 0, so that a million texts take minutes."""
    yield ["texts", "seconds", "peak, GB"]
    with tempfile.TemporaryDirectory() as folder:
        lens, file, some = Path(folder, "lens"), Path(folder, "texts.jsonl"), sentences()
        vl.study_lens("gpt2", 0, corpus=TEXT / "books").save(lens)
        for count in (100_000, 1_000_000):
            rows = ({"id": f"r{n}", "text": f"{n} {some[n % len(some)]}"} for n in range(count))
            file.write_text("\n".join(map(json.dumps, rows)))
            out = Path(folder, str(count))
            yield [count, *common.command("score", "gpt2", file, "--axes", lens, "--out", out)]


def topics() -> Iterator[list[Any]]:
    from sentence_transformers import SentenceTransformer
    from sklearn.decomposition import NMF
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
    from turftopic import KeyNMF, SemanticSignalSeparation

    encoder = SentenceTransformer(EMBEDDER)

    def ours(texts: list[str], vectors: np.ndarray, count: int) -> Any:
        return vl.study_embeddings(vectors, texts, factors=count).keywords

    def turftopic(kind: Any) -> Any:
        def fit(texts: list[str], vectors: np.ndarray, count: int) -> Any:
            found = kind(count, encoder=encoder, random_state=0).fit(texts, embeddings=vectors)
            return found.get_vocab()[np.argsort(-found.components_)[:, :_WORDS]]

        return fit

    def nmf(texts: list[str], _: np.ndarray, count: int) -> Any:
        words = TfidfVectorizer(min_df=10, stop_words="english")
        found = NMF(count, random_state=0).fit(words.fit_transform(texts))
        return words.get_feature_names_out()[np.argsort(-found.components_)[:, :_WORDS]]

    methods = {"varilens": ours, "S³": turftopic(SemanticSignalSeparation)}
    methods |= {"KeyNMF": turftopic(KeyNMF), "NMF of tf-idf": nmf}
    yield ["corpus", "topics", "method", "NPMI", "words' cosine", "diversity", "seconds"]
    for name, texts in (("film sentences", sentences()), ("MASC passages", passages())):
        vectors, counter = encoder.encode(texts), CountVectorizer(binary=True)
        holds = counter.fit_transform(texts).tocsc()
        for count in _TOPICS:
            for method, fit in methods.items():
                seconds, found = common.timed(lambda: fit(texts, vectors, count))  # noqa: B023
                columns = ([counter.vocabulary_[word] for word in topic] for topic in found)
                npmi = np.mean([_npmi(holds[:, some]) for some in columns])
                unit = (encoder.encode(list(topic)) for topic in found)
                cosine = np.mean([_off_diagonal(x @ x.T) for x in unit])
                distinct = len({word for topic in found for word in topic}) / (count * _WORDS)
                yield [name, count, method, npmi, cosine, distinct, seconds]


def _npmi(holds: Any) -> float:
    """Of some words' columns in documents × words; −1 for two that never meet."""
    together = (holds.T @ holds).toarray() / holds.shape[0]
    alone, some = np.diag(together), np.maximum(together, 1e-12)
    values = np.log(some / np.outer(alone, alone)) / -np.log(some)
    return _off_diagonal(np.where(together > 0, values, -1))


def _off_diagonal(square: np.ndarray) -> float:
    return float(square[np.triu_indices(len(square), 1)].mean())


JOBS = {job.__name__: job for job in (speed, memory, topics)}


def main() -> None:
    arguments = common.command_line(__doc__, JOBS)
    common.announce()
    for job in arguments.jobs:
        if job != "topics" or common.has_peer("turftopic", job):
            rows = JOBS[job]()
            common.print_table(next(rows), rows)


if __name__ == "__main__":
    main()
