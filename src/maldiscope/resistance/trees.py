"""Decision trees as plain arrays, so that a stored model needs no learner's library, in any version."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from maldiscope.compute import kernel

Tree = tuple[Any, Any, Any, Any, Any, Any]
"""A tree's feature, threshold, left, right, value and cover, by node. The root is node 0; a leaf's left is -1."""


@dataclass(frozen=True, eq=False)
class Trees:
    """A sum of trees. A row goes left where its feature is at most the threshold.

    Children are numbered within their tree, which starts at `roots`. `cover` is the training weight at a node.
    """

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    cover: np.ndarray

    @classmethod
    def of(cls, trees: Iterable[Tree]) -> "Trees":
        """Join single trees."""
        columns = list(zip(*trees, strict=True))
        types = (np.int32, np.float64, np.int32, np.int32, np.float64, np.float32)
        roots = np.cumsum([0, *map(len, columns[0][:-1])]).astype(np.int32)
        return cls(
            roots, *(np.concatenate(column).astype(kind) for column, kind in zip(columns, types, strict=True))
        )

    @classmethod
    def from_lightgbm(cls, booster: Any) -> "Trees":
        """The trees of a LightGBM booster, from its text format, where leaves have negative numbers."""
        head, *blocks = booster.model_to_string().partition("end of trees")[0].split("\nTree=")
        share = 1 / len(blocks) if "average_output" in head else 1.0

        def tree(block: str) -> Tree:
            lines = dict(line.split("=") for line in block.split("\n")[1:] if line)
            names = (
                "split_feature",
                "threshold",
                "left_child",
                "right_child",
                "leaf_value",
                "internal_count",
                "leaf_count",
            )
            feature, threshold, left, right, value, *counts = (
                np.array(lines[name].split(), float) for name in names
            )
            inner, at_leaves = len(feature), np.zeros(len(value))
            children = (
                np.append(np.where(child < 0, inner - child - 1, child), at_leaves - 1)
                for child in (left, right)
            )
            cover = np.concatenate(counts) if inner else np.ones(1)
            return (
                np.append(feature, at_leaves),
                np.append(threshold, at_leaves),
                *children,
                np.append(np.zeros(inner), value * share),
                cover,
            )  # type: ignore[return-value]

        return cls.of(map(tree, blocks))

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> "Trees":
        """The sum of several sums of trees."""
        starts = np.cumsum([0, *(len(part.left) for part in parts)], dtype=np.int32)
        roots = np.concatenate([part.roots + start for part, start in zip(parts, starts, strict=False)])
        return cls(
            roots, *(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)[1:])
        )

    def times(self, weight: float) -> "Trees":
        """These trees with every leaf scaled."""
        return replace(self, value=self.value * weight)

    def reading(self, columns: np.ndarray) -> "Trees":
        """These trees for a wider matrix, in which their features are at `columns`."""
        return replace(self, feature=columns[self.feature].astype(np.int32))

    def score(self, X: np.ndarray) -> np.ndarray:
        """The sum of the leaves that each row ends in."""
        rows = np.ascontiguousarray(X, np.float32)
        return _sum_leaves(rows, self.roots, self.feature, self.threshold, self.left, self.right, self.value)

    def contributions(self, X: np.ndarray) -> np.ndarray:
        """TreeSHAP values, from LightGBM's implementation, which is handed the trees in its own format."""
        import lightgbm

        width = X.shape[1]
        head = (
            f"tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0\nmax_feature_idx={width - 1}\n"
            f"feature_names={' '.join(map(str, range(width)))}\nfeature_infos={' '.join(['none'] * width)}\n\n"
        )
        trees = "".join(f"Tree={i}\n{_lightgbm_text(tree)}\n\n" for i, tree in enumerate(self._split()))
        booster = lightgbm.Booster(model_str=f"{head}{trees}end of trees\n")
        return np.asarray(booster.predict(X, pred_contrib=True))[:, :-1]

    def _split(self) -> Iterable[Tree]:
        return zip(
            *(np.split(getattr(self, each.name), self.roots[1:]) for each in fields(self)[1:]), strict=True
        )


def _lightgbm_text(tree: Tree) -> str:
    feature, threshold, left, right, value, cover = tree
    leaf = left < 0
    number = np.where(leaf, -np.cumsum(leaf), np.cumsum(~leaf) - 1)
    counts = np.maximum(np.rint(cover * (1e9 / cover[0])), 1).astype(
        int
    )  # whole numbers, of which only ratios matter
    lines = {
        "num_leaves": np.array([leaf.sum()]),
        "num_cat": np.array([0]),
        "split_feature": feature[~leaf],
        "threshold": threshold[~leaf],
        "decision_type": np.full((~leaf).sum(), 2),
        "left_child": number[left[~leaf]],
        "right_child": number[right[~leaf]],
        "leaf_value": value[leaf],
        "leaf_count": counts[leaf],
        "internal_count": counts[~leaf],
    }
    return "".join(f"{name}={' '.join(map(repr, values.tolist()))}\n" for name, values in lines.items())


@kernel
def _sum_leaves(
    X: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    value: np.ndarray,
) -> np.ndarray:
    total = np.zeros(len(X))
    for root in roots:
        for r in range(len(X)):
            node = root
            while left[node] >= 0:
                node = root + (left[node] if X[r, feature[node]] <= threshold[node] else right[node])
            total[r] += value[node]
    return total
