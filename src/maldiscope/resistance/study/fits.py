"""Run a study's fits on processes or on a Dask cluster, and keep each as it finishes."""

import hashlib
import time
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import joblib
import numpy as np

from maldiscope.compute import Progress, silent, single_threaded, worker_count
from maldiscope.errors import InputError, MissingExtraError
from maldiscope.resistance.learners import Cell, Examples, Learner
from maldiscope.resistance.learners.base import FOLDS

VERSION = 1
"""Raise this when a learner changes, so that kept fits are not taken for its own."""
_ATTEMPTS = 20
_WORKER_WAIT_S = 3_600


@dataclass(frozen=True, eq=False)
class Fit:
    """A unit of work on some rows: judge every cell on one inner fold, or fit one cell and score other rows."""

    learner: Learner
    cells: list[Cell]
    rows: np.ndarray
    seed: int
    fold: int | None = None
    scored: np.ndarray | None = None

    def run(self, X: np.ndarray, labels: Examples) -> np.ndarray:
        """The cells' AUROCs, or the scores."""
        training = replace(labels, X=X).take(self.rows)
        with single_threaded():
            if self.fold is not None:
                return self.learner.judge(
                    training, training.folds(self.seed)[self.fold], self.cells, self.seed
                )
            return self.learner.fit(training, self.cells[0], self.seed).score(X[self.scored])


@dataclass(frozen=True)
class Fits:
    """Where fits run, and where they are kept.

    Attributes:
        kept: finished fits by a hash of all that they depend on. A study with the same `kept` resumes.
        scheduler: the address of a Dask scheduler; without one, `jobs` local processes.
    """

    kept: MutableMapping[str, np.ndarray] = field(default_factory=dict)
    jobs: int | None = None
    scheduler: str | None = None
    progress: Progress = silent

    def run(self, task: str, fits: Sequence[Fit], data: Mapping[str, Examples]) -> list[np.ndarray]:
        """The result of each fit, on the examples of its learner."""
        digests = {id(each): _digest(each) for each in {id(each): each for each in data.values()}.values()}
        keys = [
            joblib.hash((VERSION, digests[id(data[fit.learner.name])], vars(fit)), "sha1") for fit in fits
        ]
        work = dict(zip(keys, fits, strict=True))
        done = {key: self.kept[key] for key in work if key in self.kept}
        for attempt in range(_ATTEMPTS):
            pending = [(key, fit, data[fit.learner.name]) for key, fit in work.items() if key not in done]
            if not pending:
                break
            self.progress(task, len(done), len(work))
            try:
                with self._backend([each.X for each in data.values()]):
                    calls = (
                        joblib.delayed(_run)(key, fit, each.X, replace(each, X=each.X[:0]))
                        for key, fit, each in pending
                    )
                    for key, result in joblib.Parallel(return_as="generator_unordered", batch_size=1)(calls):
                        self.kept[key] = done[key] = result
                        self.progress(task, len(done), len(work))
            except (CancelledError, RuntimeError) as error:
                # A worker that dies can take the scattered spectra with it. Send them again, and go on.
                if not (self.scheduler and _is_lost_work(error)) or attempt == _ATTEMPTS - 1:
                    raise
        return [done[key] for key in keys]

    def _backend(self, matrices: list[np.ndarray]) -> AbstractContextManager[Any]:
        if self.scheduler:
            return _cluster(self.scheduler, list({id(X): X for X in matrices}.values()))
        return joblib.parallel_config("loky", n_jobs=worker_count(self.jobs))


def _run(key: str, fit: Fit, X: np.ndarray, labels: Examples) -> tuple[str, np.ndarray]:
    return key, fit.run(X, labels)


def _digest(examples: Examples) -> str:
    digest = hashlib.sha256(repr((examples.X.shape, examples.grid)).encode())
    for array in (examples.X, examples.y, examples.weights, examples.groups):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _is_lost_work(error: BaseException) -> bool:
    return isinstance(error, CancelledError) or type(error).__module__.startswith("distributed")


@contextmanager
def _cluster(address: str, matrices: list[np.ndarray]) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError:
        raise MissingExtraError("--scheduler", "cluster") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with: dask scheduler"
        ) from error
    with client:
        client.wait_for_workers(1, _WORKER_WAIT_S)  # joblib would give a queue of jobs only ten seconds
        with joblib.parallel_config("dask", client=client, scatter=matrices, n_jobs=-1):
            yield


def estimate_seconds(learner: Learner, examples: Examples, rows: np.ndarray) -> float:
    """Roughly how long one core takes to search the paper's grid on these rows, from one short fit."""
    cell, sweeps = learner.probe
    inner = examples.take(rows[: len(rows) * (FOLDS - 1) // FOLDS])
    with single_threaded():
        learner.fit(
            replace(inner, X=inner.X[:, :8], grid=None), cell, 0
        ) if cell else None  # imports are not timed
        started = time.process_time()
        learner.fit(inner, cell, 0)
    return (time.process_time() - started) * (FOLDS * sweeps if cell else 1.25)
