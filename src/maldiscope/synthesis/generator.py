"""The one interface to the three generators: fit, sample, save and load.

PyTorch loads on first use, so that the rest of the package works without it.
"""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from maldiscope.cohort import Cohort
from maldiscope.compute import Progress, silent, single_threaded
from maldiscope.errors import InputError, MaldiscopeError, RecipeError, StoreError
from maldiscope.files import Archive, PathLike, pack_arrays, unpack_arrays
from maldiscope.spectra import Recipe
from maldiscope.spectra.steps import ScaleToUnit
from maldiscope.synthesis.conditions import Conditions
from maldiscope.synthesis.settings import Settings

if TYPE_CHECKING:
    from maldiscope.synthesis.networks.base import Network
    from maldiscope.synthesis.spaces import Bins, Codes


@dataclass(frozen=True)
class Training:
    """What a generator was trained on, and how that went. `low` and `high` are the extreme intensities."""

    drug: str | None
    simulated: bool
    low: float
    high: float
    device: str
    seconds: float
    network_seconds: float
    epochs: int
    best_epoch: int
    losses: list[list[float]]
    validation_losses: list[float]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Generator:
    """A trained generator of synthetic spectra. Make one with `VAE.fit`, `GAN.fit` or `Diffusion.fit`.

    It holds no spectra. To keep those it has seen out of later tests, it holds a hash of each.
    """

    settings: Settings
    recipe: Recipe
    conditions: Conditions
    training: Training
    space: "Bins | Codes" = field(repr=False)
    network: "Network" = field(repr=False)
    hashes: Mapping[str, np.ndarray] = field(repr=False)

    model: ClassVar[str] = "vae"

    @classmethod
    def fit(
        cls,
        cohort: Cohort,
        *,
        network: str = "fast",
        by: str | Sequence[str] | None = None,
        validation: Cohort | None = None,
        seed: int = 0,
        device: str | None = None,
        jobs: int | None = None,
        checkpoint: PathLike | None = None,
        progress: Progress = silent,
        **settings: Any,
    ) -> "Generator":
        """Train a generator on a cohort of any recipe.

        Args:
            network: `fast`, or `paper` for the paper's sizes and training settings.
            by: the facts to condition on. By default the species, and the result if the cohort has a drug.
            validation: spectra for early stopping. By default a tenth of the patients.
            device: by default a GPU if there is one.
            checkpoint: a file that keeps the network's progress. If it exists, training resumes from it.
            settings: `layers`, `latent`, `epochs`, `batch_size`, `patience` or `learning_rate`.
        """
        from maldiscope.learning import training as loop
        from maldiscope.synthesis.lessons import labelled, lessons
        from maldiscope.synthesis.networks import build
        from maldiscope.synthesis.spaces import Bins, Codes

        if not isinstance(cohort, Cohort):
            raise InputError(
                "A generator learns from a Cohort. Make one with Lab.cohort or Cohort.from_arrays."
            )
        started, chosen = time.perf_counter(), Settings.of(cls.model, network, seed, **settings)
        train = partial(loop.train, seed=seed, device=device, jobs=jobs, progress=progress)
        used_device = str(loop.choose_device(device))
        conditions, notes = Conditions.of(cohort, by)
        spectra, others = labelled(cohort, validation, conditions, notes)
        low, high = float(spectra.X.min()), float(spectra.X.max())
        with single_threaded():
            space: Bins | Codes = (
                Codes.fit(spectra, cohort.recipe.grid, seed, train, progress)
                if network == "fast"
                else Bins(spectra.X.shape[1], len(conditions), low, high)
            )
            rows, held = lessons(space, spectra, others, chosen, notes)
        if network == "paper" and settings.get("patience") is None:
            chosen = chosen.patient_with(len(rows))
        module = build(chosen, space.width, space.labels)
        history = train(
            module,
            module.objectives(chosen.learning_rate),
            rows,
            held,
            schedule=loop.Schedule(chosen.epochs, chosen.batch_size, chosen.patience),
            validation_loss=module.loss,
            checkpoint=checkpoint,
            task=f"Training the {chosen}",
        )
        if history.best_epoch == chosen.epochs and held is not None:
            notes.append(f"The last of the {chosen.epochs} epochs was the best. More may help: --epochs.")
        training = Training(
            drug=cohort.drug,
            simulated=cohort.simulated,
            low=low,
            high=high,
            device=used_device,
            seconds=max(time.perf_counter() - started, history.seconds),  # a resumed run began earlier
            network_seconds=history.seconds,
            epochs=history.epochs,
            best_epoch=history.best_epoch,
            losses=history.training,
            validation_losses=history.validation,
            notes=notes,
        )
        hashes = {"trained": _hashes(spectra.X), "validated": _hashes(others.X if others else [])}
        hashes = {name: np.sort(values) for name, values in hashes.items()}
        return GENERATORS[cls.model](chosen, cohort.recipe, conditions, training, space, module, hashes)

    def __repr__(self) -> str:
        return (
            f"A {self.settings} for {self.recipe.name} features of {len(self.conditions)} classes, "
            f"from {sum(self.conditions.counts):,} {'simulated ' * self.training.simulated}spectra"
        )

    @property
    def species(self) -> list[str]:
        """The species that it can generate."""
        return self.conditions.values("species")

    @property
    def parameters(self) -> int:
        """How many fitted numbers it holds."""
        weights = sum(each.numel() for each in self.network.parameters())
        return weights + sum(map(np.size, self.space.arrays().values()))

    def has_seen(self, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
        """Which of a cohort's spectra it was trained on, and which chose its epoch."""
        if cohort.recipe.steps != self.recipe.steps:
            raise RecipeError(
                f"The generator makes {self.recipe.name} features, and the spectra are other "
                f"({cohort.recipe.name}) features. Use one recipe for all generators and spectra."
            )
        hashes = _hashes(cohort.X)
        return np.isin(hashes, self.hashes["trained"]), np.isin(hashes, self.hashes["validated"])

    def sample(self, species: str | None = None, n: int = 1, **options: Any) -> np.ndarray:
        """`n` synthetic spectra in the recipe's units, a row each. Change `seed` to get others; see `stream`."""
        return np.concatenate([block for _, block in self.stream(species, n, **options)])

    def stream(
        self,
        species: str | None = None,
        n: int = 1,
        *,
        seed: int = 0,
        device: str | None = None,
        jobs: int | None = None,
        progress: Progress = silent,
        **wanted: str | None,
    ) -> Iterator[tuple[dict[str, str], np.ndarray]]:
        """`n` synthetic spectra in blocks, each with its class's facts, so that memory stays flat.

        Ask for other facts by name: `result="R"`, `site="A"`. Those left open are shared as in training.
        """
        if n < 1 or n != int(n) or seed < 0:
            raise InputError(f"Cannot make {n} spectra with seed {seed}. Give n from 1 and a seed from 0.")
        done = 0
        for label, count in self.conditions.share(n, {"species": species, **wanted}).items():
            rng = np.random.default_rng((seed, label))
            for block in self.space.generate(partial(self._draw, rng, device, jobs), label, count, rng, jobs):
                done += len(block)
                progress("Generating spectra", done, n)
                yield self.conditions.facts(label), self._finished(block)

    def _draw(
        self, rng: np.random.Generator, device: str | None, jobs: int | None, labels: np.ndarray
    ) -> np.ndarray:
        from maldiscope.learning.training import as_tensor, choose_device, seeded, threads, torch

        chosen = choose_device(device)
        with seeded(int(rng.integers(1 << 62)), chosen), threads(jobs), torch.no_grad():
            return self._sound(self.network.to(chosen).draw(as_tensor(labels, chosen)).cpu().numpy())

    def _finished(self, X: np.ndarray) -> np.ndarray:
        """Spectra within what the recipe can give."""
        low, high, last = self.training.low, self.training.high, self.recipe.steps[-1]
        if isinstance(last, ScaleToUnit):
            return np.stack([last(self.recipe.mz, row)[1] for row in self._sound(X.clip(low))])
        return self._sound(X.clip(low, high))

    def _sound(self, X: np.ndarray) -> np.ndarray:
        from maldiscope.learning.training import DivergedError

        if not (np.isfinite(X).all() and np.ptp(X, axis=1).all()):
            raise DivergedError(
                f"The {self.settings} gives rows that are flat or not finite, so its training failed. "
                "Train it again, for longer or with a lower --learning-rate."
            )
        return X

    def save(self, path: PathLike) -> Path:
        """Write the generator as one file, without pickle."""
        from maldiscope.learning.training import pack_tensors

        manifest = {name: asdict(getattr(self, name)) for name in ("settings", "conditions", "training")}
        payloads = {
            "network.safetensors": pack_tensors(self.network.state_dict()),
            "space.npz": pack_arrays(self.space.arrays()),
            "hashes.npz": pack_arrays(self.hashes),
        }
        return Archive("generator", {"recipe": self.recipe.to_json(), **manifest}, payloads).write(path)

    @staticmethod
    def load(source: "Generator | PathLike") -> "Generator":
        """Read a file that `save` wrote."""
        if isinstance(source, Generator):
            return source
        archive = Archive.read(source, "generator")
        try:
            return _restore(archive.manifest, archive.payloads)
        except MaldiscopeError:
            raise
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise StoreError(f"{source} is damaged: its parts do not fit. Copy or train it again.") from error


class VAE(Generator):
    """A conditional variational autoencoder."""


class GAN(Generator):
    """A conditional, class-weighted generative adversarial network."""

    model = "gan"


class Diffusion(Generator):
    """A conditional denoising diffusion model."""

    model = "diffusion"


GENERATORS: dict[str, type[Generator]] = {kind.model: kind for kind in (VAE, GAN, Diffusion)}


def _restore(manifest: Mapping[str, Any], payloads: Mapping[str, bytes]) -> Generator:
    from maldiscope.learning.training import unpack_tensors
    from maldiscope.synthesis.networks import build
    from maldiscope.synthesis.spaces import Bins, Codes

    settings, training = Settings(**manifest["settings"]), Training(**manifest["training"])
    recipe, stored = Recipe.from_json(manifest["recipe"]), manifest["conditions"]
    conditions = Conditions(
        tuple(stored["by"]), tuple(map(tuple, stored["classes"])), tuple(stored["counts"])
    )
    space: Bins | Codes = (
        Codes.from_arrays(unpack_arrays(payloads["space.npz"]), len(conditions), recipe.grid)
        if settings.network == "fast"
        else Bins(len(recipe.mz), len(conditions), training.low, training.high)
    )
    network = build(settings, space.width, space.labels)
    network.load_state_dict(unpack_tensors(payloads["network.safetensors"]))
    hashes = unpack_arrays(payloads["hashes.npz"])
    return GENERATORS[settings.model](settings, recipe, conditions, training, space, network.eval(), hashes)


def _hashes(X: np.ndarray | list[np.ndarray]) -> np.ndarray:
    return np.array([hashlib.sha256(row.tobytes()).digest()[:8] for row in X], "S8")
