"""The interface of a learner, and the grid search that all of them share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar, Literal

import numpy as np

from maldiscope.cohort import Cohort, grouped_folds
from maldiscope.compute import ordered_map
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.learning.metrics import auroc
from maldiscope.resistance.scorers import Scorer
from maldiscope.spectra.steps import Grid

Cell = dict[str, Any]
"""One setting of a learner's hyperparameters."""
GridName = Literal["quick", "paper"]

FOLDS = 5
DECADES = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)
TREE_COUNTS = (25, 50, 100, 200)


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows to learn from. Under `weights` each isolate counts once; `groups` stay whole in any split."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    grid: Grid | None = None

    @classmethod
    def of(cls, cohort: Cohort, group: str = "patient") -> "Examples":
        """A cohort's rows."""
        return cls(cohort.X, cohort.y, cohort.weights(), cohort.groups(group), cohort.recipe.grid)

    def take(self, rows: np.ndarray) -> "Examples":
        """Some of the rows."""
        return replace(
            self, X=self.X[rows], y=self.y[rows], weights=self.weights[rows], groups=self.groups[rows]
        )

    def balanced(self) -> np.ndarray:
        """Weights under which the two classes count equally, as in the paper."""
        totals = np.bincount(self.y, self.weights, 2)
        return self.weights * totals.sum() / (2 * totals[self.y.astype(int)])

    def patients(self) -> tuple[int, int]:
        """How many groups have a resistant row, and how many a susceptible one."""
        return len(np.unique(self.groups[self.y])), len(np.unique(self.groups[~self.y]))

    def folds(self, seed: int) -> list[np.ndarray]:
        """Masks of five folds, stratified by result, each with whole groups."""
        fold = grouped_folds(self.y, self.groups, FOLDS, seed)
        return [fold == k for k in range(FOLDS) if (fold == k).any()]

    def standardiser(self, scaled: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mean, and the factor that gives it unit variance (1 if not `scaled`)."""
        spread = self.X.std(axis=0, dtype=np.float64) if scaled else np.ones(self.X.shape[1])
        return self.X.mean(axis=0, dtype=np.float64), 1 / np.where(spread > 0, spread, 1)


class Learner:
    """Turns examples into a scorer. A learner has no state, and one fit uses one core."""

    name: str
    recipe: ClassVar[str] = "driams"
    """The features that it is given where a lab's raw spectra leave the choice."""
    grids: ClassVar[Mapping[str, list[Cell]]] = {"quick": [{}], "paper": [{}]}
    probe: ClassVar[tuple[Cell, float]] = ({}, 1.0)
    """A cheap cell, and about how many times its fit a sweep of the paper's grid takes."""
    threads: ClassVar[bool] = True
    """Whether fits may run side by side in one process and still repeat exactly."""

    def fit(self, examples: Examples, cell: Cell, seed: int) -> Scorer:
        """Fit one cell."""
        raise NotImplementedError

    def sweep(
        self, examples: Examples, X: np.ndarray, cells: Sequence[Cell], seed: int
    ) -> Iterator[tuple[Cell, np.ndarray]]:
        """Each cell with its scores for `X`, in any order, sharing what work it can. A failed cell is left out."""
        for cell in cells:
            yield cell, self.fit(examples, cell, seed).score(X)

    def cells(self, grid: str) -> list[Cell]:
        """The cells of the `quick` or the `paper` grid."""
        if grid not in self.grids:
            raise InputError(f"There is no grid '{grid}'. Choose quick or paper.")
        return self.grids[grid]

    def judge(self, examples: Examples, held_out: np.ndarray, cells: Sequence[Cell], seed: int) -> np.ndarray:
        """Each cell's AUROC on one fold; NaN for a cell that fails or gives scores that are not finite."""
        aurocs, test = np.full(len(cells), np.nan), examples.take(held_out)
        if test.y.all() or not test.y.any():
            return np.full(len(cells), 0.5)  # this fold cannot tell the cells apart
        for cell, scores in self.sweep(examples.take(~held_out), test.X, cells, seed):
            if np.isfinite(scores).all():
                aurocs[cells.index(cell)] = auroc(test.y, scores, test.weights)
        return aurocs

    def cross_fit(
        self, examples: Examples, grid: str, seed: int, jobs: int | None = 1
    ) -> tuple[Scorer, np.ndarray, Cell]:
        """The scorer tuned and fitted on all rows, a score for each row from a fit without it, and the cell."""
        cells, folds = self.cells(grid), examples.folds(seed)
        cell = best_cell(
            cells, [self.judge(examples, fold, cells, seed) for fold in folds] if len(cells) > 1 else []
        )
        fits = ordered_map(
            lambda fold: self.fit(examples.take(~fold), cell, seed),
            [*folds, ~np.ones_like(folds[0])],
            jobs if self.threads else 1,
        )
        scores = np.empty(len(examples.y))
        for fold in folds:
            scores[fold] = next(fits).score(examples.X[fold])
        return next(fits), scores, cell


def best_cell(cells: Sequence[Cell], aurocs: Sequence[np.ndarray]) -> Cell:
    """The cell with the best mean AUROC over the folds; the first of equals. One that failed anywhere cannot win."""
    if len(cells) == 1:
        return cells[0]
    means = np.mean(aurocs, axis=0)
    if np.isnan(means).all():
        raise NotEnoughDataError("Every cell of the grid failed on these spectra.")
    return cells[int(np.nanargmax(means))]


def grid_of(**options: Sequence[Any]) -> list[Cell]:
    """Every combination of the options."""
    return [dict(zip(options, values, strict=True)) for values in product(*options.values())]


def varying(cells: Sequence[Cell], *names: str) -> Iterator[tuple[Cell, list[Cell]]]:
    """The cells in sets that differ only in the named settings, each with the settings that it shares."""
    sets = defaultdict(list)
    for cell in cells:
        sets[tuple(item for item in cell.items() if item[0] not in names)].append(cell)
    return ((dict(shared), members) for shared, members in sets.items())
