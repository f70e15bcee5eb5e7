"""The report of a screen for shifts over time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from maldiscope.drift.screening.comparisons import COMPARISON_ALPHA
from maldiscope.drift.screening.merging import MASS_TOLERANCE_PPM
from maldiscope.drift.screening.precision import Performance
from maldiscope.drift.screening.profiles import Profiles
from maldiscope.drift.screening.regions import FALSE_DISCOVERY_RATE, SMALLEST_CHANGE
from maldiscope.drift.screening.result import Maps, Screening
from maldiscope.drift.screening.summary import describe_region
from maldiscope.drift.screening.timeline import span_name
from maldiscope.reports import screening_figures as figures
from maldiscope.reports.figures import roc_figure
from maldiscope.reports.page import Block, Chart, Code, Heading, Page, Table, Text, Tiles

_PANELS_A_FIGURE, _MOST_PANELS, _MOST_DENSITIES = 6, 60, 30


def screening_page(found: Screening) -> Page:
    """The summary first, then the evidence for each of its statements."""
    rows, timeline = found.timeline.rows, found.timeline
    blocks = [*_summary(found), *_breaks(found)]
    if found.profiles and found.maps:
        blocks += _regions(found, found.profiles)
    blocks += [*_performance(found), *_eras(found)]
    if found.profiles and found.maps:
        blocks += [*_comparisons(found, found.maps), *_maps(found, found.profiles, found.maps)]
    else:
        blocks.append(
            Text("Changed peaks, period networks and Grad-CAM need spectra, which a table of scores lacks.")
        )
    if found.notes:
        blocks += [Heading("Notes"), *map(Text, found.notes)]
    subtitle = (
        f"{len(rows):,} spectra of {rows['isolate'].nunique():,} isolates, {rows['date'].min():%Y-%m-%d} to "
        f"{rows['date'].max():%Y-%m-%d}, by {timeline.period}. Seed {found.seed}."
    )
    return Page(f"Shifts over time: {found.title}", subtitle, blocks, found.caveats)


def _summary(found: Screening) -> Iterator[Block]:
    yield Heading("Summary")
    tiles = []
    for name, merging in found.mergings.items():
        count = str(len(merging.breaks)) if merging.tested else "not tested"
        tiles.append((f"Breaks in {name}", count, " | ".join(map(span_name, merging.groups))))
    whole, window = found.performance, found.window
    tiles.append(("Discrimination power", f"{whole.power:z.2f}", f"{whole.verdict}, over the whole span"))
    tiles.append(("Train since", str(window.since) if window.trainable else "not yet", "see below"))
    yield Tiles(tiles)
    yield from map(Text, found.summary)
    if found.command:
        yield Code(found.command)


def _breaks(found: Screening) -> Iterator[Block]:
    timeline, profiles = found.timeline, found.profiles
    yield Heading("When")
    if found.rule == "paper":
        yield Text("Neighbouring periods are merged unless Welch's |t| of their decision scores is above 2.")
    else:
        compared = "decision scores, every peak and the mass axis" if profiles else "decision scores"
        yield Text(
            f"Neighbouring periods are compared by their {compared}, and the most alike are merged first. Each p "
            f"comes from dealing whole {timeline.blocks}s to the periods at random, and allows for all the tests. "
            f"If nothing changed, the chance of any break in either class is at most {100 * found.alpha:g}%."
        )
    for name, merging in found.mergings.items():
        yield Chart(
            figures.step_figure(merging), f"Class {name}. Beside each step stands its clearest difference."
        )
    shifts = profiles.shift_ppm if profiles else None
    scores = figures.by_period_figure(
        timeline, found.performance.scores["score"].to_numpy(), "Decision score"
    )
    yield Chart(scores, "Decision scores of isolates: median, quartiles, and 5% to 95%.", wide=shifts is None)
    if shifts is not None:
        caption = (
            "Mass error against the mean spectrum. It is taken out before peaks are compared, and makes a break "
            f"only if it changes by more than {MASS_TOLERANCE_PPM:.0f} ppm."
        )
        yield Chart(figures.by_period_figure(timeline, shifts, "Mass error (ppm)"), caption, wide=False)
    counts = timeline.rows.groupby(["class", "period"])["isolate"].nunique().unstack(fill_value=0)
    yield Table(counts.rename_axis(index="Class", columns=None).reset_index(), "Isolates in each period.")


def _regions(found: Screening, profiles: Profiles) -> Iterator[Block]:
    regions = found.regions
    yield Heading("Which peaks")
    limit = (
        f"by {SMALLEST_CHANGE:.0%} of a usual peak or more, at a false-discovery rate of "
        f"{FALSE_DISCOVERY_RATE:.0%} in each class"
    )
    if regions.empty:
        yield Text(f"None of the {len(profiles.limits) - 1:,} regions changed in intensity {limit}.")
        return
    described = list(map(describe_region, regions.itertuples()))
    table = {
        "Rank": range(1, len(regions) + 1),
        **_places(regions),
        "What happened": described,
        "Since": regions["since"],
        "F, intensity": regions["f"],
        "q": regions["q"].map(_chance),
        "F, Grad-CAM": regions["cam_f"],
        "q, Grad-CAM": regions["cam_q"].map(_chance),
    }
    yield Table(
        pd.DataFrame(table),
        f"Regions whose intensity changed {limit}, or that made a break. F is by period. "
        "A high F of Grad-CAM means that the change also bears on telling the classes apart.",
        decimals=1,
    )
    titles = [f"{i + 1}. {regions['class'][i]}: {text}" for i, text in enumerate(described)]
    for start in range(0, min(len(regions), _MOST_PANELS), _PANELS_A_FIGURE):
        part = slice(start, start + _PANELS_A_FIGURE)
        figure = figures.regions_figure(found.timeline, regions[part], titles[part], profiles)
        yield Chart(figure, "The class's mean spectrum in each period, against m/z. The region is shaded.")
    if len(regions) > _MOST_PANELS:
        yield Text(f"Only the strongest {_MOST_PANELS} of the {len(regions):,} regions are drawn.")


def _performance(found: Screening) -> Iterator[Block]:
    whole = found.performance
    yield Heading("Performance")
    yield Text(
        "A decision score is a logit, scaled so that the class means are +1 and −1. Above 0 it counts as "
        f"{found.timeline.classes[0]}. Discrimination power is the distance between the means over the sum of the "
        "classification SDs: above 2 is good, from 1 reasonable, and below that poor."
    )
    confusion = whole.confusion.add_prefix("Scored ").rename_axis("True class").reset_index()
    yield Table(
        confusion, f"Spectra. Sensitivity {whole.sensitivity:.0%}, specificity {whole.specificity:.0%}."
    )
    yield Table(pd.DataFrame(_spreads(whole)), "Precision by ISO 5725-2. A dash stands for no replicates.", 3)
    if youden := figures.youden_figure(whole, [era.periods for era in found.eras]):
        yield Chart(youden, "Youden plot. Distance from the diagonal is error of measurement.")
    else:
        yield Text(
            "No isolate has replicates, so there is no Youden plot and no repeatability SD.", alert=True
        )


def _eras(found: Screening) -> Iterator[Block]:
    if len(found.eras) < 2:
        return
    yield Heading("Within the periods found")
    judged = [
        (era, source, performance)
        for era in found.eras
        for source, performance in (("whole span", era.pooled), ("these periods alone", era.retrained))
        if performance
    ]
    overview, spreads = [], []
    for era, source, performance in judged:
        names = {"Periods": span_name(era.periods)} | ({"Trained on": source} if found.maps else {})
        overview.append(
            {
                **names,
                "Sensitivity": f"{performance.sensitivity:.0%}",
                "Specificity": f"{performance.specificity:.0%}",
                "AUROC": str(performance.auroc),
                "Discrimination power": performance.power,
                "Verdict": performance.verdict,
            }
        )
        spreads += [names | row for row in _spreads(performance)]
    if not judged:
        yield Text("None of them has enough patients of both classes for figures of its own.")
        return
    yield Table(pd.DataFrame(overview), "Each stretch without a break in either class.")
    yield Table(pd.DataFrame(spreads), "Precision by ISO 5725-2 within each stretch.", 3)
    for era in found.eras:
        if (best := era.retrained or era.pooled) and (youden := figures.youden_figure(best, [era.periods])):
            alone = ", by networks trained on it alone" if era.retrained else ""
            yield Chart(youden, f"Youden plot of {span_name(era.periods)}{alone}.", wide=False)


def _comparisons(found: Screening, maps: Maps) -> Iterator[Block]:
    yield Heading("Period networks")
    if not (comparisons := found.comparisons):
        yield Text("No two neighbouring periods have enough isolates for a network to compare them.")
        return
    method = (
        "Scores are out of fold, and t above 2 counts as a difference."
        if found.rule == "paper"
        else f"It is trained on half of the {found.timeline.blocks}s and tested on the rest. Each p allows for all "
        f"of these tests, and counts up to {COMPARISON_ALPHA}."
    )
    yield Text(
        "Within a class, a network tries to tell each period from the next, and at a break the whole groups on "
        f"either side. {method} With few isolates such a network learns little, so these tests decide no break."
    )
    table = [
        (c.name, c.title, len(c.scores), c.t, c.auc, _chance(c.p), "yes" if c.differ else "no")
        for c in comparisons
    ]
    yield Table(
        pd.DataFrame(table, columns=["Class", "Periods", "Isolates tested", "t", "AUC", "p", "Told apart"])
    )
    clearest = sorted(comparisons, key=lambda each: -each.t)
    for each in clearest[:_MOST_DENSITIES]:
        caption = f"{each.name}, {each.title}"
        yield Chart(figures.density_figure(each), f"{caption}: t = {each.t:.1f}.", wide=False)
        roc = roc_figure({"": (each.is_later, each.scores, None)}).update_layout(height=280, showlegend=False)
        yield Chart(roc, f"{caption}: AUC {each.auc:.2f}.", wide=False)
        if each.differ or any((b.name, b.step.later) == (each.name, each.later) for b in found.breaks):
            attention = figures.along_mass_figure(maps, {caption: each.attention}, "Grad-CAM")
            yield Chart(
                attention,
                "Where this network sees the difference: its mean map of the later isolates less that of the earlier.",
            )
    if len(clearest) > _MOST_DENSITIES:
        yield Text(f"Only the {_MOST_DENSITIES} comparisons with the highest t are drawn.")


def _maps(found: Screening, profiles: Profiles, maps: Maps) -> Iterator[Block]:
    timeline, scores = found.timeline, found.performance.scores["score"].to_numpy()
    yield Heading("Grad-CAM")
    yield Text(
        "Warm colours mark what speaks for a spectrum's own class, to a network that has not seen its patient. "
        "That can be a peak, or the lack of one."
    )
    for name in timeline.classes:
        singles = figures.single_maps_figure(timeline, name, scores, profiles, maps)
        yield Chart(singles, f"Class {name}: the spectrum with the median score in each period shown.")
        yield Chart(
            figures.heat_map_figure(timeline, name, maps), f"Class {name}: all spectra, in order of date."
        )
    yield Chart(figures.along_mass_figure(maps, maps.f, "F"), "ANOVA F of the Grad-CAM values by period.")
    if (changed := found.cam_regions).empty:
        yield Text(
            f"No place changed in its Grad-CAM values, at a false-discovery rate of {FALSE_DISCOVERY_RATE:.0%}."
        )
    else:
        table = pd.DataFrame({**_places(changed), "F": changed["f"], "q": changed["q"].map(_chance)})
        yield Table(table, "Places whose Grad-CAM values depend on the period.", decimals=1)


def _spreads(performance: Performance) -> list[dict[str, object]]:
    return [
        {
            "Class": name,
            "Isolates": spread.isolates,
            "Spectra": spread.spectra,
            "Mean": spread.mean,
            "Repeatability SD": spread.repeatability_sd,
            "SD between isolates": spread.between_isolates_sd,
            "Classification SD": spread.classification_sd,
        }
        for name, spread in performance.spreads.items()
    ]


def _places(regions: pd.DataFrame) -> dict[str, object]:
    limits = np.array(regions[["mz_from", "mz_to"]], float)
    return {"Class": regions["class"], "m/z": [f"{low:,.0f} to {high:,.0f}" for low, high in limits]}


def _chance(p: float | None) -> str | None:
    return None if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
