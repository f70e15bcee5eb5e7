"""The command that runs the validation study."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from maldiscope.cli.options import (
    Drug,
    Grid,
    Jobs,
    Json,
    LabFolder,
    RecipeName,
    Report,
    Seed,
    Since,
    Species,
    Until,
    Where,
)
from maldiscope.cli.output import note, say, say_json, say_table, show_progress


def validate(
    lab: LabFolder,
    species: Species = None,
    drug: Drug = None,
    design: Annotated[
        Literal["random", "site", "time", "size"], Option(help="What the test isolates differ in.")
    ] = "random",
    learners: Annotated[
        str, Option(metavar="L,...", help="The learners to compare.")
    ] = "default,lr,svm,rf,lgbm,xgb,mlp",
    grid: Grid = "quick",
    repeats: Annotated[int, Option(min=1, help="Random 80/20 splits.")] = 10,
    group: Annotated[
        Literal["patient", "case"], Option(help="What stays on one side; the paper's is case.")
    ] = "patient",
    since: Since = None,
    until: Until = None,
    where: Where = None,
    train: Annotated[
        list[str] | None, Option(metavar="SELECTOR", help="Train only on these spectra.")
    ] = None,
    test: Annotated[list[str] | None, Option(metavar="SELECTOR", help="Test only on these spectra.")] = None,
    train_months: Annotated[int, Option(min=1, help="The training window of the time design.")] = 12,
    min_resistance: Annotated[
        float, Option(min=0, max=1, help="Skip pairs with less resistance; the paper's is 0.1.")
    ] = 0.0,
    recipe: RecipeName = None,
    report: Report = None,
    tables: Annotated[Path | None, Option(metavar="DIR", help="Write the tables here as CSV.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the fits on this Dask cluster.")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Compare learners on random splits, across sites, over time, or by training size.

    With no pair named, every eligible pair is studied. Finished fits are kept in the lab, so the same
    command resumes a study that was interrupted.
    """
    from maldiscope.resistance.study import joined
    from maldiscope.workflows import validate as workflow

    with show_progress() as progress:
        studies = workflow.validate(
            lab,
            species=species,
            drug=drug,
            design=design,
            learners=learners,
            grid=grid,
            repeats=repeats,
            group=group,
            since=since,
            until=until,
            where=where,
            train=train,
            test=test,
            train_months=train_months,
            min_resistance=min_resistance,
            recipe=recipe,
            report=report,
            tables=tables,
            scheduler=scheduler,
            seed=seed,
            jobs=jobs,
            progress=progress,
            announce=lambda text: note([text]),
        )
    caveats = list(dict.fromkeys(text for study in studies for text in study.caveats))
    note([*(f"{study.title}: {text}" for study in studies for text in study.notes), *caveats])
    if json:
        names = ("rows", "comparisons", "cohort", "failures")
        say_json(
            {name: joined(studies, name).to_dict("records") for name in names}
            | {"design": design, "caveats": caveats}
        )
        return
    for study in studies:
        say(f"\n{study.title}")
        columns = ["learner", "train", "test", "auroc", "auroc_sd", "auprc", "auprc_sd", "verdict"]
        say_table(
            ["Learner", "Trained on", "Tested on", "AUROC", "SD", "AUPRC", "SD", "In words"],
            study.rows[columns].itertuples(index=False),
        )
        if len(study.comparisons):
            header = [
                "Learner",
                "Trained on",
                "Tested on",
                "Instead of",
                "Change",
                "95% from",
                "To",
                "Wilcoxon p",
                "Verdict",
            ]
            say_table(header, study.comparisons.itertuples(index=False))
        if design == "size":
            say(study.isolates_needed())
    for path in filter(None, (report, tables)):
        say(f"Wrote {path}.")
