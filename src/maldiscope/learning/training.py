"""The one training loop for every neural network in the product.

    with seeded(seed):
        network = Network()
    history = train(network, [Objective(loss)], Rows((X, y)), Rows((X_held, y_held)), seed=seed)

Importing this module without PyTorch raises `MissingExtraError`, so import it before `torch`.
"""

import hashlib
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from maldiscope.compute import Progress, silent, worker_count
from maldiscope.errors import InputError, MaldiscopeError, MissingExtraError, NotEnoughDataError, StoreError
from maldiscope.files import Archive, PathLike

try:
    import safetensors.torch
    import torch
    from torch import Tensor, nn
except ImportError as error:
    raise MissingExtraError("Training or using a neural network", "deep") from error

Loss = Callable[..., Tensor]
"""Called with a batch of each array in `Rows`, as tensors. Returns one loss a row."""

_RANDOM_STATE = threading.RLock()
_CHECKPOINT_SHARE = 0.1  # of the training time, at most, goes into writing checkpoints


class DivergedError(MaldiscopeError, ArithmeticError):
    """A network's loss or output stopped being a finite number."""


@dataclass(frozen=True)
class Rows:
    """Arrays with one row an example, and each row's weight in the loss (equal if None)."""

    arrays: Sequence[np.ndarray]
    weights: np.ndarray | None = None

    def __post_init__(self) -> None:
        if any(len(array) != len(self) for array in self._columns()):
            raise InputError("The arrays and weights to train on differ in length. Give one row an example.")
        if not len(self):
            raise NotEnoughDataError("There are no rows to train or validate a network on.")

    def __len__(self) -> int:
        return len(self.arrays[0])

    def _columns(self) -> list[np.ndarray]:
        return [*self.arrays, *([] if self.weights is None else [self.weights])]

    def batches(
        self, order: np.ndarray, size: int, device: torch.device
    ) -> Iterator[tuple[list[Tensor], Tensor]]:
        """Near-equal batches, with weights that average 1 over all rows. Only a batch is on the device."""
        weights = np.ones(len(self)) if self.weights is None else self.weights / np.mean(self.weights)
        for rows in np.array_split(order, math.ceil(len(order) / size)):
            batch = [as_tensor(array[rows], device) for array in self.arrays]
            yield batch, as_tensor(weights[rows], device)


@dataclass(frozen=True)
class Objective:
    """A loss, and the AdamW optimiser that lowers it by changing `part` (the whole network if None)."""

    loss: Loss
    part: nn.Module | None = None
    learning_rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    max_gradient_norm: float | None = None


@dataclass(frozen=True)
class Schedule:
    """How long to train.

    `patience` is the number of epochs without a better validation loss after which training stops (None:
    never). `anneal` lowers the learning rates along a cosine, to zero at the last epoch. Training also stops at a
    validation loss of `good_enough`.
    """

    epochs: int = 100
    batch_size: int = 128
    patience: int | None = 10
    anneal: bool = False
    good_enough: float = -math.inf

    def __post_init__(self) -> None:
        if min(self.epochs, self.batch_size, 1 if self.patience is None else self.patience) < 1:
            raise InputError(f"Epochs, batch size and patience must each be 1 or more: {self}.")


@dataclass
class History:
    """What each epoch did. `training` has one mean loss an objective; `seconds` leaves out checkpoints."""

    training: list[list[float]] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def epochs(self) -> int:
        """How many epochs ran."""
        return len(self.training)

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights are kept, counted from 1: the last one if nothing was validated."""
        return int(np.argmin(self.validation)) + 1 if self.validation else self.epochs


def choose_device(name: str | None = None) -> torch.device:
    """The device called `name` ("cpu", "cuda", "cuda:1"); by default a GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    usable += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in usable:
        raise InputError(f"PyTorch finds no device '{name}' here. Choose from: {', '.join(usable)}.")
    return torch.device(name)


def as_tensor(array: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    """An array as a tensor: int64 if it holds integers, float32 otherwise."""
    dtype = np.int64 if array.dtype.kind in "iu" else np.float32
    return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(device)


@contextmanager
def seeded(seed: int | Sequence[int], device: torch.device | None = None) -> Iterator[None]:
    """Seed PyTorch for a block, then put its random state back. Threads take turns: the state is shared."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    state = int(np.random.SeedSequence(seed).generate_state(1)[0])
    with _RANDOM_STATE, torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(state)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(state)
        yield


@contextmanager
def threads(jobs: int | None) -> Iterator[None]:
    """Let PyTorch use `jobs` threads for a block. None leaves its own choice."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if jobs is None else worker_count(jobs))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def pack_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    """Named tensors, such as a `state_dict()`, as a safetensors payload."""
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in tensors.items()})


def unpack_tensors(payload: bytes) -> dict[str, Tensor]:
    """The inverse of `pack_tensors`."""
    try:
        return safetensors.torch.load(payload)
    except safetensors.SafetensorError as error:
        raise StoreError(f"A network's weights are damaged ({error}). Copy or train it again.") from error


def train(
    network: nn.Module,
    objectives: Sequence[Objective],
    rows: Rows,
    validation: Rows | None = None,
    *,
    schedule: Schedule = Schedule(),
    validation_loss: Loss | None = None,
    seed: int = 0,
    device: str | None = None,
    jobs: int | None = None,
    checkpoint: PathLike | None = None,
    progress: Progress = silent,
    task: str = "Training",
) -> History:
    """Train `network` in place, and leave it on `device`, in evaluation mode, with its best weights.

    Each batch takes one step on each objective in turn. After each epoch `validation_loss` (by default
    the first objective's) is averaged over `validation`, with the same random numbers every time. A GPU
    trains in mixed precision. If the file `checkpoint` exists, the run resumes from it and ends as an
    unbroken one would; the caller deletes it. Raises `DivergedError` when a loss is not finite.
    """
    run = _Run(network, objectives, schedule, choose_device(device), seed, task)
    history = run.history
    saved = None if checkpoint is None else _Checkpoint(Path(checkpoint), run, rows, validation)
    batches = math.ceil(len(rows) / schedule.batch_size)
    with threads(jobs):
        while not run.finished():
            started, totals = time.perf_counter(), np.zeros(len(objectives))
            for step, losses in enumerate(run.epoch(rows, batches), history.epochs * batches + 1):
                totals += losses
                progress(task, step, schedule.epochs * batches)
            history.training.append((totals / batches).tolist())
            if validation is not None:
                run.validate(validation_loss or objectives[0].loss, validation)
            history.seconds += time.perf_counter() - started
            if saved is not None:
                saved.update()
    if history.epochs < schedule.epochs:
        progress(task, history.epochs * batches, history.epochs * batches)
    if run.best:
        network.load_state_dict(run.best)
    run.require_finite(sum(float(weights.detach().sum()) for weights in network.parameters()))
    network.zero_grad()
    network.eval()
    return history


class _Run:
    """The state of one training. Every epoch has its own seed, so no random state needs saving."""

    def __init__(
        self,
        network: nn.Module,
        objectives: Sequence[Objective],
        schedule: Schedule,
        device: torch.device,
        seed: int,
        task: str,
    ) -> None:
        self.network, self.objectives, self.schedule = network.to(device), objectives, schedule
        self.device, self.seed, self.task = device, seed, task
        self.history = History()
        self.best: dict[str, Tensor] = {}
        self.mixed = device.type == "cuda"
        wide_range = not self.mixed or torch.cuda.is_bf16_supported(including_emulation=False)
        self.half = torch.bfloat16 if wide_range else torch.float16
        self.scaler = torch.amp.GradScaler(device.type, enabled=not wide_range)
        self.optimisers = [
            torch.optim.AdamW(
                [p for p in (network if each.part is None else each.part).parameters() if p.requires_grad],
                each.learning_rate,
                each.betas,
                weight_decay=each.weight_decay,
                fused=True,
            )
            for each in objectives
        ]

    def finished(self) -> bool:
        epochs, patience = self.history.epochs, self.schedule.patience
        stalled = patience is not None and epochs - self.history.best_epoch >= patience
        is_good = min(self.history.validation, default=math.inf) <= self.schedule.good_enough
        return stalled or is_good or epochs >= self.schedule.epochs

    def epoch(self, rows: Rows, batches: int) -> Iterator[list[float]]:
        """One pass over the rows, yielding each batch's losses."""
        epoch = self.history.epochs
        order = np.random.default_rng((self.seed, epoch)).permutation(len(rows))
        self.network.train()
        for index, (batch, weights) in enumerate(rows.batches(order, self.schedule.batch_size, self.device)):
            elapsed = (epoch + index / batches) / self.schedule.epochs
            rate = (1 + math.cos(math.pi * elapsed)) / 2 if self.schedule.anneal else 1.0
            with seeded((self.seed, epoch + 1, index), self.device), torch.enable_grad():
                losses = [
                    self._step(objective, optimiser, batch, weights, rate)
                    for objective, optimiser in zip(self.objectives, self.optimisers, strict=True)
                ]
            self.scaler.update()
            yield losses

    def _step(
        self,
        objective: Objective,
        optimiser: torch.optim.Optimizer,
        batch: list[Tensor],
        weights: Tensor,
        rate: float,
    ) -> float:
        (group,) = optimiser.param_groups
        group["lr"] = objective.learning_rate * rate
        loss = self._weighted(objective.loss, batch, weights).mean()
        value = self.require_finite(loss.item())
        optimiser.zero_grad()
        self.scaler.scale(loss).backward(inputs=group["params"])
        if objective.max_gradient_norm is not None:
            self.scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(group["params"], objective.max_gradient_norm)
        self.scaler.step(optimiser)
        return value

    def _weighted(self, loss: Loss, batch: list[Tensor], weights: Tensor) -> Tensor:
        with torch.autocast(self.device.type, self.half, enabled=self.mixed):
            return loss(*batch).float().reshape(len(weights)) * weights

    def validate(self, loss: Loss, rows: Rows) -> None:
        """Record the validation loss, and remember the weights if it is the lowest so far."""
        self.network.eval()
        batches = rows.batches(np.arange(len(rows)), self.schedule.batch_size, self.device)
        with seeded((self.seed, 0), self.device), torch.no_grad():
            total = sum(self._weighted(loss, *batch).sum().item() for batch in batches)
        self.history.validation.append(self.require_finite(total / len(rows)))
        if self.history.best_epoch == self.history.epochs:
            self.best = {name: value.clone() for name, value in self.network.state_dict().items()}

    def require_finite(self, value: float) -> float:
        if not math.isfinite(value):
            raise DivergedError(
                f"{self.task} diverged: after {self.history.epochs} epochs the loss is no longer a finite "
                "number. No model was made. Look for extreme spectra, or lower the learning rate."
            )
        return value


class _Checkpoint:
    """A run's state in a file, which only the same network, settings and rows may resume."""

    def __init__(self, path: Path, run: _Run, rows: Rows, validation: Rows | None) -> None:
        self.path, self.run, self.due = path, run, 0.0
        # Without annealing, the number of epochs changes nothing before the end, so a run can be extended.
        schedule = run.schedule if run.schedule.anneal else replace(run.schedule, epochs=1)
        settings = [(o.learning_rate, o.betas, o.weight_decay, o.max_gradient_norm) for o in run.objectives]
        digest = hashlib.sha256(repr((run.network, schedule, settings, run.seed)).encode())
        for array in [*rows._columns(), *([] if validation is None else validation._columns())]:
            digest.update(np.ascontiguousarray(array).data)
        self.identity = digest.hexdigest()
        if path.exists():
            self._resume()

    def _resume(self) -> None:
        run, archive = self.run, Archive.read(self.path, "checkpoint")
        if archive.manifest["identity"] != self.identity:
            raise StoreError(
                f"{self.path} is a checkpoint of a run with other spectra, settings or seed. "
                "Repeat that run's command to resume it, or delete the file to start afresh."
            )
        vars(run.history).update(archive.manifest["history"])
        run.scaler.load_state_dict(archive.manifest["scaler"])
        run.network.load_state_dict(unpack_tensors(archive.payloads["network"]))
        run.best = unpack_tensors(archive.payloads["best"])
        for number, optimiser in enumerate(run.optimisers):
            state: dict[int, dict[str, Tensor]] = {}
            for key, value in unpack_tensors(archive.payloads[f"optimiser{number}"]).items():
                parameter, name = key.split(".")
                state.setdefault(int(parameter), {})[name] = value
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})

    def update(self) -> None:
        """Write the state after an epoch, unless writing would take too large a share of the time."""
        run, started = self.run, time.perf_counter()
        if started < self.due and not run.finished():
            return
        payloads = {"network": pack_tensors(run.network.state_dict()), "best": pack_tensors(run.best)}
        for number, optimiser in enumerate(run.optimisers):
            state = optimiser.state_dict()["state"]
            flat = {f"{key}.{name}": value for key, each in state.items() for name, value in each.items()}
            payloads[f"optimiser{number}"] = pack_tensors(flat)
        manifest = {"identity": self.identity, "history": asdict(run.history)}
        Archive("checkpoint", {**manifest, "scaler": run.scaler.state_dict()}, payloads).write(self.path)
        self.due = started + (time.perf_counter() - started) / _CHECKPOINT_SHARE
