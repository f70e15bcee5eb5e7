"""Commands that make and use models: train, predict and explain."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from maldiscope.cli.options import (
    Drug,
    Grid,
    Identifications,
    Jobs,
    Json,
    LabFolder,
    RecipeName,
    Report,
    Seed,
    Since,
    Species,
    SpectraPaths,
    Until,
    Where,
)
from maldiscope.cli.output import note, say, say_json, say_table, show_progress
from maldiscope.errors import InputError

if TYPE_CHECKING:
    from maldiscope.workflows.train import Trained

Source = Annotated[Path, Argument(metavar="LAB|MODEL", help="A lab's folder, or a model's file.")]


def train(
    lab: LabFolder,
    species: Species = None,
    drug: Drug = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    learner: Annotated[str, Option(help="default, lr, svm, rf, lgbm, xgb or mlp.")] = "default",
    grid: Grid = "quick",
    recipe: RecipeName = None,
    max_false_s: Annotated[
        float, Option(help="The share of resistant isolates that may be called S.")
    ] = 0.05,
    max_false_r: Annotated[
        float, Option(help="The share of susceptible isolates that may be called R.")
    ] = 0.05,
    confidence: Annotated[float, Option(help="The confidence with which each of those limits holds.")] = 0.9,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Also write the model here.")
    ] = None,
    report: Report = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Train and validate models, and make them the lab's active ones.

    With no pair named, every eligible pair is trained.
    """
    from maldiscope.workflows import train as workflow

    with show_progress() as progress:
        trained = workflow.train(
            lab,
            species=species,
            drug=drug,
            since=since,
            until=until,
            where=where,
            learner=learner,
            grid=grid,
            recipe=recipe,
            max_false_s=max_false_s,
            max_false_r=max_false_r,
            confidence=confidence,
            output=output,
            report=report,
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
    note(f"{each.model.title}: {text}" for each in trained for text in each.model.training.notes)
    note(dict.fromkeys(text for each in trained for text in each.model.training.caveats))
    if json:
        say_json({"models": list(map(_summary, trained))})
        return
    _tell_models(trained)
    for path in filter(None, (output, report)):
        say(f"Wrote {path}.")


def predict(
    source: Source,
    paths: SpectraPaths,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="F.csv", help="Write the calls here.")
    ] = None,
    identifications: Identifications = None,
    species: Annotated[str | None, Option(help="The species of every spot, if you know it.")] = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Call each spot R, S or no-call, with its probability."""
    from maldiscope.resistance.predicting import count_calls
    from maldiscope.workflows import predict as workflow

    with show_progress() as progress:
        calls = workflow.predict(
            source,
            paths,
            identifications=identifications,
            species=species,
            output=output,
            jobs=jobs,
            progress=progress,
        )
    note(calls.attrs["notes"])
    counts = count_calls(calls)
    if json:
        say_json({"calls": calls.to_dict("records"), "counts": counts, "notes": calls.attrs["notes"]})
    else:
        if not output:
            shown = ["sample", "spot", "species", "drug", "probability", "call", "predictive_value", "reason"]
            say_table(shown, calls[shown].itertuples(index=False))
        words = ", ".join(f"{count:,} {call}" for call, count in counts.items())
        say(f"{words}{f'; written to {output}' if output else ''}.")
        for reason, count in Counter(
            text.partition(" (correlation")[0] for text in calls.query("spot != 'combined'")["reason"] if text
        ).most_common(5):
            say(f"  {count:,} no-call: {reason}")
        note(
            dict.fromkeys(
                part.rstrip(".") + "."
                for text in calls["note"].unique()
                for part in text.split(". ")
                if not part.startswith(("Combines", "One of"))
            )
        )
    if calls["reason"].str.startswith("the file ").all():
        raise InputError("No file could be read as a spectrum.")


def explain(
    source: Source,
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH]...", help="Spectra whose calls to explain.")
    ] = None,
    species: Species = None,
    drug: Drug = None,
    where: Where = None,
    identifications: Identifications = None,
    top: Annotated[int, Option(min=1, help="How many regions to print.")] = 10,
    report: Report = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Show the m/z regions behind a model, or behind single calls."""
    from maldiscope.workflows import explain as workflow

    with show_progress() as progress:
        found = workflow.explain(
            source,
            paths or (),
            species=species,
            drug=drug,
            where=where,
            identifications=identifications,
            report=report,
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
    if json:
        names = ("title", "species", "drug", "call", "probability", "reason")
        explained = [
            {n: getattr(each, n) for n in names} | {"regions": each.regions.to_dict("records")}
            for each in found
        ]
        regions = [
            {"species": each["species"], "drug": each["drug"], **region}
            for each in explained
            for region in each["regions"]
        ]
        say_json({"explained": explained, "regions": regions})
        return
    for each in found:
        say(f"\n{each.title}" + (f"\n{each.verdict}" if each.call else ""))
        if len(each.regions):
            columns = ["mz", "mz_from", "mz_to", "contribution" if each.call else "importance", "effect"]
            say_table(
                ["m/z", "From", "To", columns[3].capitalize(), "Intensity"],
                each.regions[columns].head(top).itertuples(index=False),
            )


def _summary(trained: "Trained") -> dict[str, Any]:
    model, record = trained.model, trained.model.record
    return {
        "species": model.species,
        "drug": model.drug,
        "auroc": model.auroc.value,
        "auroc_ci": [model.auroc.low, model.auroc.high],
        "auprc": model.headline.auprc.value,
        "auprc_ci": [model.headline.auprc.low, model.headline.auprc.high],
        "validation": "forward" if model.forward else "grouped",
        "grouped_auroc": model.grouped.auroc.value,
        "isolates": model.training.isolates,
        "called": record.called.value,
        "false_s": record.false_s.value,
        "false_r": record.false_r.value,
        "no_calls_because": model.withheld,
        "simulated": model.training.simulated,
        "caveats": model.training.caveats,
        "model": model.name,
        "path": trained.path,
    }


def _tell_models(trained: list["Trained"]) -> None:
    models = [each.model for each in trained]
    rows = [
        (
            m.title,
            m.training.isolates,
            str(m.auroc),
            "forward in time" if m.forward else "random folds",
            m.headline.auprc.value,
            f"{m.record.called.value:.0%}",
        )
        for m in models
    ]
    say_table(["Model", "Isolates", "AUROC", "Measured", "AUPRC", "Called"], rows)
    for model in models:
        if model.withheld:
            say(f"{model.title} gives probabilities only: {model.withheld}.")
        elif None in (model.thresholds.s_below, model.thresholds.r_above):
            call, lacking = ("S", "resistant") if model.thresholds.s_below is None else ("R", "susceptible")
            say(f"{model.title} never calls {call}: it has too few {lacking} patients to bound that error.")
