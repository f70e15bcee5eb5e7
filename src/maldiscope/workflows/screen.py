"""Screen spectra, or another model's scores, for shifts over time."""

import shlex
from dataclasses import replace
from pathlib import Path

import pandas as pd

from maldiscope.cohort import Cohort, Period, Where
from maldiscope.compute import Progress, silent
from maldiscope.drift.screening.inputs import Dated, from_cohort, from_scores
from maldiscope.drift.screening.merging import Rule
from maldiscope.drift.screening.procedure import ALPHA, Settings, screen_logits, screen_profiles
from maldiscope.drift.screening.profiles import Profiles
from maldiscope.drift.screening.result import Screening
from maldiscope.drift.screening.timeline import Blocks, Timeline
from maldiscope.files import PathLike
from maldiscope.lab import Lab
from maldiscope.results.dates import DateOrder
from maldiscope.results.tables import Grid, read_grids
from maldiscope.workflows.pairs import narrowed


def screen(
    source: Lab | Cohort | PathLike,
    species: str | None = None,
    drug: str | None = None,
    *,
    column: str | None = None,
    where: Where = None,
    period: Period | None = None,
    blocks: Blocks | None = None,
    rule: Rule = "controlled",
    alpha: float = ALPHA,
    seed: int = 0,
    jobs: int | None = None,
    device: str | None = None,
    report: PathLike | None = None,
    progress: Progress = silent,
) -> Screening:
    """Find when a species' spectra changed, in which class, and at which peaks. Needs the extra `deep`.

    Args:
        source: a lab, its folder, or a cohort with dates.
        column: any column with two values, to take the classes from in place of a drug's results.
        period: by default the longest of which there are three.
        blocks: what is permuted whole. By default weeks, or else plates, if the periods have enough.
        rule: `controlled` keeps the chance of any false break within `alpha`; `paper` is Welch's |t| > 2.
        device: by default a GPU if there is one.
        report: where to write the HTML report.
    """
    from maldiscope.drift.screening.network import Trainer  # first, since PyTorch may be missing

    settings = Settings(rule, alpha, seed)
    if isinstance(source, Cohort):
        lab, cohort = None, narrowed(source, species, drug, where)
    else:
        lab = Lab.open(source)
        cohort = lab.cohort(
            species, drug, recipe=("screening", "area"), where=where, jobs=jobs, progress=progress
        )
    dated = from_cohort(cohort, column)
    timeline = Timeline.of(dated.facts, dated.classes, period, blocks)
    profiles = Profiles.of(dated.values, cohort.recipe)
    title = f"{cohort.title}, by {column}" if column else cohort.title
    found = screen_profiles(
        title, timeline, profiles, Trainer(profiles, seed, jobs, device), settings, progress
    )
    if lab and not column and found.window.trainable:
        found = replace(found, command=_train_command(lab, cohort, found, where))
    return _finished(found, dated, report)


def screen_scores(
    table: pd.DataFrame | PathLike,
    *,
    period: Period | None = None,
    blocks: Blocks | None = None,
    rule: Rule = "controlled",
    alpha: float = ALPHA,
    seed: int = 0,
    date_order: DateOrder | None = None,
    report: PathLike | None = None,
) -> Screening:
    """Screen any model's scores, without spectra or PyTorch. The options are those of `screen`.

    The table has the columns `isolate`, `class`, `date` and `score`, and may have `patient` and `plate`. Rows
    that share an isolate are replicates. The model must not have been trained on these isolates.
    """
    settings = Settings(rule, alpha, seed)
    if isinstance(table, pd.DataFrame):
        rows = [list(map(str, table.columns)), *table.astype("str").fillna("").to_numpy().tolist()]
        title, grids = "a table of scores", [Grid("The table", rows, list(range(len(rows))))]
    else:
        title, grids = Path(table).name, read_grids(table)
    dated = from_scores(grids, date_order)
    timeline = Timeline.of(dated.facts, dated.classes, period, blocks)
    return _finished(screen_logits(title, timeline, dated.values, settings), dated, report)


def _train_command(lab: Lab, cohort: Cohort, found: Screening, where: Where) -> str:
    words = ["maldiscope", "train", str(lab.folder)]
    selectors = [("--where", each) for each in ([where] if isinstance(where, str) else where or ())]
    for option, value in (("--species", cohort.species), ("--drug", cohort.drug), *selectors):
        words += [option, value] if value else []
    # Double quotes work in Windows' shells too; single ones are kept for text that a shell could expand.
    quoted = (
        f'"{word}"' if " " in word and not set(word) & set('"$`!\\') else shlex.quote(word) for word in words
    )
    return " ".join([*quoted, "--since", str(found.window.since)])


def _finished(found: Screening, dated: Dated, report: PathLike | None) -> Screening:
    found = replace(found, caveats=(*dated.caveats, *found.caveats), notes=(*dated.notes, *found.notes))
    if report is not None:
        from maldiscope.reports.screening import screening_page

        screening_page(found).write(report)
    return found
