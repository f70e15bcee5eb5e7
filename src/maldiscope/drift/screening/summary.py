"""A screen's findings in plain language."""

from typing import TYPE_CHECKING, Any

from maldiscope.cohort import MIN_PATIENTS
from maldiscope.drift.screening.merging import MASS_TOLERANCE_PPM, SCORE
from maldiscope.drift.screening.timeline import MIN_BLOCKS, span_name

if TYPE_CHECKING:
    from maldiscope.drift.screening.result import Break, Screening

_PEAKS_NAMED = 3
_CLASS_WORDS = {"R": "Resistant (R)", "S": "Susceptible (S)"}


def summarise(screening: "Screening") -> list[str]:
    """A paragraph for each class, one on performance, and one with the training window."""
    paragraphs = [_of_class(screening, name) for name in screening.timeline.classes]
    dates = [each.date for each in screening.breaks]
    if len(set(dates)) < len(dates):
        paragraphs.append(
            "Both classes changed at the same time, which points to the instrument, the preparation or the "
            "mix of specimens more than to one new strain."
        )
    return [*paragraphs, _of_performance(screening), _of_window(screening)]


def describe_region(region: Any) -> str:
    """What happened in a row of `Screening.regions`, such as `a peak appeared at m/z 4,730`."""
    if region.change == "moved":
        return f"a peak moved from m/z {region.moved_from:,.0f} to {region.moved_to:,.0f}"
    what = "the signal between peaks" if region.change in ("rose", "fell") else "a peak"
    return f"{what} {region.change} at m/z {region.mz:,.0f}"


def _of_class(screening: "Screening", name: str) -> str:
    timeline, merging = screening.timeline, screening.mergings[name]
    who = f"{_CLASS_WORDS.get(name, repr(name))} isolates"
    if not merging.tested:
        return (
            f"{who} could not be tested: their periods hold too few {timeline.blocks}s (a test needs at least "
            f"{MIN_BLOCKS} in each, and more if there are few periods). This does not show that they were stable."
        )
    if breaks := [each for each in screening.breaks if each.name == name]:
        return " ".join(f"{who} {_of_break(screening, each)}" for each in breaks)
    text = f"{who} show no break from {span_name(merging.groups[0])}."
    hints = [f"{peak} (weaker evidence)" for peak in _peaks(screening, name, None)]
    hints += [
        f"a network tells {each.title}" for each in screening.comparisons if each.name == name and each.differ
    ]
    return f"{text} Worth watching: {'; '.join(hints)}." if hints else text


def _of_break(screening: "Screening", found: "Break") -> str:
    step = found.step
    details = _peaks(screening, found.name, step.later[0])
    if found.shift_change_ppm is not None and abs(found.shift_change_ppm) > MASS_TOLERANCE_PPM:
        details.insert(0, f"all masses moved by {found.shift_change_ppm:+,.0f} ppm, so check the calibration")
    if step.source == SCORE or not details:
        details.append(f"their mean decision score changed by {found.score_change:+.2f}")
    return f"changed between {step.earlier[-1]} and {step.later[0]}: {'; '.join(details)}."


def _peaks(screening: "Screening", name: str, since: str | None) -> list[str]:
    regions = screening.regions
    regions = regions[(regions["class"] == name) & ((regions["since"] == since) | (since is None))]
    peaks = list(dict.fromkeys(map(describe_region, regions.itertuples())))  # a move has a row at each end
    more = len(peaks) - _PEAKS_NAMED
    return [*peaks[:_PEAKS_NAMED], f"{more:,} more changed"] if more > 0 else peaks


def _of_performance(screening: "Screening") -> str:
    whole = screening.performance
    text = (
        f"Over the whole span the scores separate the classes with a discrimination power of {whole.power:z.2f} "
        f"({whole.verdict}) and an AUROC of {whole.auroc}."
    )
    within = [
        f"{best.power:z.2f} ({best.verdict}) in {span_name(era.periods)}"
        for era in screening.eras
        if (best := era.retrained or era.pooled) and len(screening.eras) > 1
    ]
    return f"{text} Within the periods found, the power is {' and '.join(within)}." if within else text


def _of_window(screening: "Screening") -> str:
    window = screening.window
    patients = " and ".join(f"{count:,} {name}" for name, count in window.patients.items())
    if not window.trainable:
        return (
            f"There is no training window yet: the whole span has {patients} patients, and a model needs "
            f"{MIN_PATIENTS} in each class."
        )
    text = f"Train on isolates from {window.since} to {window.until} ({patients} patients)"
    if window.widened:
        return (
            f"{text}. This reaches back over the last break, because fewer than {MIN_PATIENTS} patients of a class "
            "have come since. Trust such a model less, and train again as isolates come in."
        )
    return f"{text}: all since the last break." if screening.breaks else f"{text}: no break argues for fewer."
