"""How often a screen finds a break that is not there, and how often it finds one that is.

All parts but `real` use simulated spectra.
"""

import time

import numpy as np
import pandas as pd
from common import REAL, kept, main, seeds
from torch import Tensor, nn

from maldiscope import Cohort
from maldiscope.drift.screening.inputs import from_cohort
from maldiscope.drift.screening.network import Network, Trainer, convolutions
from maldiscope.drift.screening.precision import Performance, standardise
from maldiscope.drift.screening.procedure import Settings, find_breaks, screen_profiles
from maldiscope.drift.screening.profiles import Profiles
from maldiscope.drift.screening.regions import changed_regions
from maldiscope.drift.screening.result import Screening
from maldiscope.drift.screening.timeline import Timeline
from maldiscope.learning.metrics import Estimate
from maldiscope.simulation import Hospital, NewClone
from maldiscope.spectra import get_recipe
from maldiscope.spectra.profiles import from_export

CLASSES = ("R", "S")
CLONE_STARTS = ("2023-01-01", "2022-10-01", "2023-04-01", "2022-07-01", "2023-07-01")
CLONE_PEAKS_MZ = (4_730.0, 3_120.0, 6_480.0, 8_210.0)
DEALS_A_HOSPITAL, DEALS_OF_REAL_ISOLATES = 4, 200
REPLICATES = REAL / "replicates"


class PlainNetwork(Network):
    """32, 64 and 128 channels at full resolution, a last max-pooling, and a dense output."""

    points_per_peak = np.inf
    learning_rate = 1e-4

    def __init__(self, X: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(X, positive, weights)
        self.gain.requires_grad_(False).fill_(1)
        self.convolutions = convolutions((32, 64, 128), bias=True)
        self.output = nn.Linear(128 * -(-X.shape[1] // 8), 1)

    def head(self, maps: Tensor) -> Tensor:
        pooled = nn.functional.max_pool2d(maps[:, :, None], (1, 2), ceil_mode=True)
        return self.output(pooled.permute(0, 2, 3, 1).flatten(1))[:, 0]


def hospital(seed: int, clone: NewClone | None = None) -> Cohort:
    """About 1,000 spectra over 8 quarters, from an instrument that is recalibrated every week."""
    events = (clone,) if clone else ()
    settings = Hospital(seed, isolates_per_month=36.5, species=("S. aureus",), sites=("A",), events=events)
    return settings.cohort("S. aureus", "oxacillin", recipe="screening", jobs=1)


def clone_of(run: int) -> NewClone:
    return NewClone(CLONE_STARTS[run % len(CLONE_STARTS)], peak_mz=CLONE_PEAKS_MZ[run % len(CLONE_PEAKS_MZ)])


def lay_out(cohort: Cohort) -> tuple[pd.DataFrame, Timeline, Profiles]:
    facts = from_cohort(cohort, None).facts
    return facts, Timeline.of(facts, CLASSES, "quarter"), Profiles.of(cohort.X, cohort.recipe)


def any_break(timeline: Timeline, scores: np.ndarray, profiles: Profiles, seed: int) -> dict[str, bool]:
    ways = {
        "default": (profiles, Settings(seed=seed)),
        "default, scores alone": (None, Settings(seed=seed)),
        "paper's rule": (None, Settings("paper")),
    }
    return {
        name: any(merging.breaks for merging in find_breaks(timeline, scores, *way).values())
        for name, way in ways.items()
    }


def is_right(timeline: Timeline, groups: tuple[tuple[str, ...], ...], clone: NewClone) -> bool:
    """Whether the groups are exactly the quarters before the clone and those with it."""
    first = timeline.rows.loc[timeline.rows["date"] >= clone.date, "period"].min()
    return [group[0] for group in groups[1:]] == [first]


def in_top_five(regions: pd.DataFrame, clone: NewClone, coarse: bool = False) -> bool:
    """Whether a region's middle is within 15 Da of the peak; for `coarse` Grad-CAM places, any part of it."""
    top = regions.sort_values("f", ascending=False).head(5)
    middle, half_width = (top["mz_from"] + top["mz_to"]) / 2, (top["mz_to"] - top["mz_from"]) / 2
    return bool(((middle - clone.peak_mz).abs() <= 15 + coarse * half_width).any())


@kept
def steady_hospital(run: int) -> list[dict]:
    """A hospital where nothing changes: in its own order of time, then with its weeks dealt anew."""
    facts, timeline, profiles = lay_out(hospital(1_000 + run))
    scores = Trainer(profiles, run, 1).out_of_fold(timeline.rows, timeline.positive).logits
    rng, week = np.random.default_rng(run), pd.factorize(facts["date"].dt.to_period("W"), sort=True)[0]
    found = [{"set": "own order", **any_break(timeline, scores, profiles, run)}]
    found[0]["a changed region"] = any(
        len(changed_regions(name, timeline.units(name), merging, profiles, rng))
        for name, merging in find_breaks(timeline, scores, None, Settings()).items()
    )
    for _ in range(DEALS_A_HOSPITAL):
        moved = pd.to_timedelta(7 * (rng.permutation(week.max() + 1)[week] - week), "D")
        dealt = Timeline.of(facts.assign(date=facts["date"] + moved), CLASSES, "quarter")
        found.append({"set": "weeks dealt", **any_break(dealt, scores, profiles, run)})
    return found


def whole_screen(run: int, jobs: int | None, architecture: type[Network]) -> dict:
    clone = clone_of(run)
    cohort, started = hospital(2_000 + run, clone), time.perf_counter()
    _, timeline, profiles = lay_out(cohort)
    trainer = Trainer(profiles, run, jobs, architecture=architecture)
    found = screen_profiles("", timeline, profiles, trainer, Settings(seed=run))
    return {"set": architecture.__name__, "seconds": time.perf_counter() - started, **judged(found, clone)}


def judged(found: Screening, clone: NewClone) -> dict:
    timeline, scores = found.timeline, found.performance.scores["score"].to_numpy()
    by_scores, by_paper = (
        find_breaks(timeline, scores, None, Settings(rule)) for rule in ("controlled", "paper")
    )
    right, peak = is_right(timeline, found.mergings["R"].groups, clone), in_top_five(found.regions, clone)
    return {
        "spectra": len(timeline.rows),
        "AUROC": found.performance.auroc.value,
        "right break in R, and no other": right,
        "peak in the top five": peak,
        "both": right and peak,
        "a break in S": bool(found.mergings["S"].breaks),
        "right by scores alone": is_right(timeline, by_scores["R"].groups, clone),
        "right by the paper's rule": is_right(timeline, by_paper["R"].groups, clone),
        "peak in Grad-CAM's top five": in_top_five(found.cam_regions, clone, coarse=True),
        "a period network confirms": any(each.differ and each.name == "R" for each in found.comparisons),
    }


@kept
def screened_clone(run: int) -> dict:
    return whole_screen(run, 1, Network)


@kept
def real_replicates(run: int) -> list[dict]:
    """Real replicates. They have no results, so the nine isolates of the first two days stand in for a class."""
    table, recipe = pd.read_csv(REPLICATES / "type.csv", dtype="str"), get_recipe("screening")
    with np.load(REPLICATES / "spectra.npz") as stored:
        mz, intensity = stored["mz"], stored["intensity"]
    table = table[intensity.any(axis=1)]
    X = [recipe(from_export(mz[row], intensity[row])) for row in table.index]
    early, isolate = table["SpectID"].str[:2].isin(["16", "17"]).to_numpy(), pd.factorize(table["Isolate"])[0]
    cohort = Cohort.from_arrays(X, early, recipe=recipe, isolate=isolate, date=pd.Timestamp("2020-01-01"))
    facts, profiles = from_cohort(cohort, None).facts, Profiles.of(cohort.X, recipe)
    rng, is_early = np.random.default_rng(run), pd.Series(early).groupby(isolate).first().to_numpy()

    def dealt() -> Timeline:
        year = np.empty(len(is_early), int)
        for side in (is_early, ~is_early):
            year[side] = 2020 + rng.permutation(side.sum()) % 3
        return Timeline.of(facts.assign(date=pd.to_datetime(year[isolate].astype(str))), CLASSES, "year")

    timeline = dealt()
    scores = standardise(Trainer(profiles, run, 1).out_of_fold(timeline.rows, early).logits, early)
    performance = Performance.of(timeline.rows, scores, CLASSES, run)
    found = [
        {"set": name, **vars(spread)}
        for name, spread in zip(("early", "late"), performance.spreads.values(), strict=True)
    ]
    found.append({"set": "both", "power": performance.power, "AUROC": performance.auroc.value})
    return found + [
        {"set": "dealt", **any_break(dealt(), scores, profiles, deal)}
        for deal in range(DEALS_OF_REAL_ISOLATES)
    ]


def summarise(found: list[dict]) -> None:
    for name, part in pd.DataFrame(found).groupby("set", sort=False):
        print(f"\n{name} ({len(part)})")
        for column, values in part.drop(columns="set").dropna(axis=1).infer_objects().items():
            if values.dtype == bool:
                print(f"  {column}: {values.sum()}, {Estimate.of_share(values.sum(), len(values)):.1%}")
            else:
                print(f"  {column}: {values.mean():.3f} ({values.min():.3f} to {values.max():.3f})")


def steady(options):
    summarise([row for run in seeds(options, 0, 50) for row in steady_hospital(run)])


def clone(options):
    """A resistant clone takes a quarter of the new patients. Its start and its peak vary from run to run."""
    summarise([screened_clone(run) for run in seeds(options, 0, 20)])


def real(options):
    summarise(real_replicates(0))


if __name__ == "__main__":
    main(__doc__, steady, clone, real)
