"""The generation paper's Table 2 for one class: PIKE-all, MMD², CD and ND, and a count of copies."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.synthesis.similarity import embed

TRAINING, HELD_OUT = "real, training", "real, held out"
_BLOCK = 2_048
_COPY_SHARE = 0.25  # of 1 - PIKE, which is half a squared distance: so half the distance
_ROUNDING = 1e-5


def pike_table(
    synthetic: np.ndarray | Mapping[str, np.ndarray],
    training: np.ndarray,
    held_out: np.ndarray | None = None,
    t: float = 8.0,
    jobs: int | None = None,
) -> pd.DataFrame:
    """A row for the real spectra of one class, and for each set of synthetic ones. No n x n matrix is held.

    Columns, with `_sd` over spectra or pairs:
        pike_all: similarity to the mean training spectrum, which is what the paper's table holds.
        pike_pairs: mean similarity to each training spectrum, which is what its text describes.
        mmd2, mmd2_training: Eq. 11, against the held-out and the training spectra. It can be below 0.
        cd: mean of 1 - PIKE over the set's own pairs (Eq. 12).
        nd: mean of 1 - PIKE to the nearest training spectrum (Eq. 13), other than itself.
        copies: spectra that are under half as far from a training spectrum as its nearest neighbour is.
    """
    sets = {TRAINING: training} | ({} if held_out is None else {HELD_OUT: held_out})
    sets |= dict(synthetic) if isinstance(synthetic, Mapping) else {"synthetic": synthetic}
    for name, X in sets.items():
        if np.shape(X)[1:] != np.shape(training)[1:] or np.ndim(X) != 2:
            raise InputError(f"The spectra '{name}' have the shape {np.shape(X)}: not rows on the same bins.")
        if len(X) < 2:
            raise NotEnoughDataError(f"PIKE's tables need two spectra or more, and '{name}' has {len(X)}.")

    rows, means = dict[str, dict[str, Any]](), {}
    for name, X in sets.items():
        vectors = embed(np.asarray(X, np.float32), t, jobs=jobs)
        if name == TRAINING:
            reference = vectors
            distance = own_distance = _own_nearest(vectors)
            copies = None
        else:
            distance, nearest = _nearest(vectors, reference)
            copies = int((distance < _COPY_SHARE * own_distance[nearest] + _ROUNDING).sum())
        means[name] = vectors.mean(axis=0, dtype=np.float64)
        similarity = vectors @ means[TRAINING].astype(np.float32)
        rows[name] = {
            "spectra": len(X),
            **_mean_and_sd("pike_all", similarity / np.linalg.norm(means[TRAINING])),
            **_mean_and_sd("pike_pairs", similarity),
            **_class_distance(vectors, means[name]),
            **_mean_and_sd("nd", distance),
            "copies": copies,
        }
    for column, other in (("mmd2", HELD_OUT), ("mmd2_training", TRAINING)):
        for name, row in rows.items():
            known = other in rows and other != name
            row[column] = (
                2 - row["cd"] - rows[other]["cd"] - 2 * means[name] @ means[other] if known else np.nan
            )
    return pd.DataFrame.from_dict(rows, orient="index").astype({"copies": "Int64"}).rename_axis("source")


def _mean_and_sd(name: str, values: np.ndarray) -> dict[str, float]:
    return {name: float(values.mean(dtype=np.float64)), f"{name}_sd": float(values.std(dtype=np.float64))}


def _class_distance(vectors: np.ndarray, mean: np.ndarray) -> dict[str, float]:
    """The mean over pairs follows from the mean vector, and their spread from the smaller Gram matrix."""
    count, pairs = len(vectors), len(vectors) * (len(vectors) - 1)
    gram = vectors @ vectors.T if count < vectors.shape[1] else vectors.T @ vectors
    similarity = (count**2 * float(mean @ mean) - count) / pairs
    square = (float(np.einsum("ij,ij->", gram, gram, dtype=np.float64)) - count) / pairs
    return {"cd": 1 - similarity, "cd_sd": max(square - similarity**2, 0) ** 0.5}


def _nearest(vectors: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance to each vector's nearest row of `reference`, and the number of that row."""
    best, nearest = np.full(len(vectors), -np.inf), np.zeros(len(vectors), int)
    for start in range(0, len(vectors), _BLOCK):
        rows = slice(start, start + _BLOCK)
        for other in range(0, len(reference), _BLOCK):
            products = vectors[rows] @ reference[other : other + _BLOCK].T
            top = products.argmax(axis=1)
            found = products[np.arange(len(top)), top]
            nearest[rows] = np.where(found > best[rows], other + top, nearest[rows])
            best[rows] = np.maximum(found, best[rows])
    return np.maximum(1 - best, 0), nearest


def _own_nearest(vectors: np.ndarray) -> np.ndarray:
    """The distance to each vector's nearest other one. Each pair of blocks is multiplied once."""
    best = np.full(len(vectors), -np.inf)
    for start in range(0, len(vectors), _BLOCK):
        for other in range(start, len(vectors), _BLOCK):
            rows, columns = slice(start, start + _BLOCK), slice(other, other + _BLOCK)
            products = vectors[rows] @ vectors[columns].T
            if other == start:
                np.fill_diagonal(products, -np.inf)
            best[rows] = np.maximum(best[rows], products.max(axis=1))
            best[columns] = np.maximum(best[columns], products.max(axis=0))
    return np.maximum(1 - best, 0)
