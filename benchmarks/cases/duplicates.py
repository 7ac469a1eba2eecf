"""`deduplicate` beside SemDeDup's method on FAISS. The outcome is the number of rows kept."""

import math
from functools import partial

import numpy as np

from benchmarks.case import Call, Case, Draw, Inputs

_THRESHOLD = 0.95


def _planted(n: int, d: int, draw: Draw) -> Inputs:
    """Overlapping topics, in which a tenth of the rows are near another row."""
    inputs, rng = draw.blobs(n, d, 200), np.random.default_rng(draw.seed)
    rows = inputs.rows / np.linalg.norm(inputs.rows, axis=1, keepdims=True)
    copies, originals = rng.permutation(len(rows))[: len(rows) // 10 * 2].reshape(2, -1)
    noise = rng.normal(size=(len(copies), rows.shape[1])) / math.sqrt(rows.shape[1])
    rows[copies] = rows[originals] + noise * rng.uniform(0, 0.3, (len(copies), 1))
    return Inputs(about=inputs.about.partition(", ")[0], rows=rows)


def _text(n: int, draw: Draw) -> Inputs:
    from gpukm.bench.workloads import real, sentences

    rows = real.word_embeddings(sentences.lines_of_text(draw.size(n)))
    return Inputs(about=f"{len(rows):,} \N{MULTIPLICATION SIGN} 256 text embeddings", rows=rows)


def _ours(inputs: Inputs, backend: str) -> Call:
    from gpukm import deduplicate

    return lambda: deduplicate(inputs.rows, _THRESHOLD, backend=backend).keep


def semdedup(inputs: Inputs, **training: int) -> Call:
    """Spherical k-means with the root of n clusters; then, in each cluster, drop every row that is
    similar to an earlier one."""
    import faiss

    def run() -> np.ndarray:
        rows = inputs.rows.copy()
        faiss.normalize_L2(rows)
        model = faiss.Kmeans(rows.shape[1], math.isqrt(len(rows)), spherical=True, **training)
        model.train(rows)
        labels = model.index.search(rows, 1)[1][:, 0]
        keep = np.ones(len(rows), bool)
        for own in np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1]):
            members = rows[own]
            keep[own] = ~np.triu(members @ members.T >= _THRESHOLD, 1).any(axis=0)
        return keep

    return run


CASES = [
    Case(
        f"duplicates.{name}",
        f"`deduplicate` at {_THRESHOLD}",
        inputs,
        _ours,
        {"SemDeDup on FAISS": semdedup},
        lambda inputs, keep: float(keep.sum()),
        only_by_name=name == "text",
    )
    for name, inputs in {
        "small": partial(_planted, 3000, 64),
        "large": partial(_planted, 50_000, 128),
        "text": partial(_text, 100_000),
    }.items()
]
