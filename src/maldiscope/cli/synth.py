"""The commands that train generators, and that make and judge synthetic spectra."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from maldiscope.cli.options import Drug, Jobs, Json, LabFolder, Report, Seed, Species, Where
from maldiscope.cli.output import note, say, say_json, say_outcome, say_table, show_progress
from maldiscope.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

app = Typer(help="Generate synthetic spectra, and judge them.", no_args_is_help=True, rich_markup_mode=None)

Device = Annotated[str | None, Option(help="cpu or cuda; by default a GPU if there is one.")]
Train = Annotated[list[str] | None, Option("--train", metavar="SELECTOR", help="The spectra to train on.")]
Validate = Annotated[list[str] | None, Option(metavar="SELECTOR", help="The spectra for early stopping.")]
SameRecipe = Annotated[str | None, Option("--recipe", help="Refuse generators of any other recipe.")]


@app.command()
def train(
    lab: LabFolder,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The generator's file.")],
    model: Annotated[Literal["vae", "gan", "diffusion"], Option(help="The kind of generator.")] = "vae",
    network: Annotated[Literal["fast", "paper"], Option(help="The paper's networks want a GPU.")] = "fast",
    recipe: Annotated[str | None, Option(help="generation (the default), driams, area or screening.")] = None,
    species: Species = None,
    drug: Drug = None,
    by: Annotated[
        str | None,
        Option(metavar="FACTS", help="What to condition on, as in species,site; by default species."),
    ] = None,
    where: Where = None,
    train: Train = None,
    validate: Validate = None,
    hold_out: Annotated[
        float | None, Option(metavar="SHARE", help="Patients kept to judge by; 0.2 unless --train is given.")
    ] = None,
    layers: Annotated[Literal["cnn", "mlp"] | None, Option(help="For the paper's VAE and GAN.")] = None,
    latent: Annotated[int | None, Option(min=1, help="The latent size; for diffusion, the channels.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="At most; training stops early.")] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Spectra a step.")] = None,
    patience: Annotated[int | None, Option(min=1, help="Epochs without progress before stopping.")] = None,
    learning_rate: Annotated[float | None, Option(help="Lower it if training diverges.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from an interrupted run's checkpoint.")] = False,
    device: Device = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Train a generator on a lab's spectra. With --drug it learns R and S apart."""
    from maldiscope.workflows.synthesis import train_generator

    with show_progress() as progress:
        generator = train_generator(
            lab,
            output,
            model,
            network=network,
            recipe=recipe,
            species=species,
            drug=drug,
            by=by,
            where=where,
            train=train,
            validate=validate,
            hold_out=hold_out,
            resume=resume,
            seed=seed,
            device=device,
            jobs=jobs,
            progress=progress,
            layers=layers,
            latent=latent,
            epochs=epochs,
            batch_size=batch_size,
            patience=patience,
            learning_rate=learning_rate,
        )
    training, conditions = generator.training, generator.conditions
    note(training.notes)
    facts = {"path": output, "recipe": generator.recipe.name, "parameters": generator.parameters}
    facts |= {"classes": dict(zip(conditions.names, conditions.counts, strict=True))}
    say_outcome(
        f"{generator}.\nTrained in {training.seconds:,.0f} s, keeping epoch {training.best_epoch} of "
        f"{training.epochs}. Wrote {output}; judge it with: maldiscope synth evaluate",
        {**facts, "settings": asdict(generator.settings), **asdict(training)},
        json,
    )


@app.command()
def sample(
    model: Annotated[Path, Argument(metavar="MODEL", help="A generator's file.")],
    output: Annotated[Path, Option("--output", "-o", metavar="F.npz", help="Also .csv or .parquet.")],
    species: Species = None,
    n: Annotated[int, Option("-n", "--count", min=1, help="How many spectra.")] = 100,
    result: Annotated[str | None, Option(help="R or S, for a generator trained with --drug.")] = None,
    site: Annotated[str | None, Option(help="For a generator trained with --by species,site.")] = None,
    fact: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Any other fact that --by named.")
    ] = None,
    device: Device = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Write synthetic spectra, in the units of the generator's recipe and marked as synthetic.

    Whatever is not asked for is mixed as it was in training.
    """
    from maldiscope.synthesis.conditions import RESERVED
    from maldiscope.workflows.synthesis import write_samples

    wanted = {"result": result, "site": site}
    for name, _, value in (text.partition("=") for text in fact or ()):
        if not value or name in ("species", *RESERVED):
            raise InputError(f"Cannot use --fact {name}. Write it like --fact specimen=blood.")
        wanted[name] = value
    with show_progress() as progress:
        options: dict[str, Any] = {"seed": seed, "device": device, "jobs": jobs, "progress": progress}
        counts = write_samples(model, output, species, n, **options, **wanted)
    listed = "; ".join(f"{count:,} of {name}" for name, count in counts.items())
    payload = {"path": output, "spectra": n, "classes": counts, "synthetic": True}
    say_outcome(f"Wrote synthetic spectra to {output}: {listed}.", payload, json)


@app.command()
def evaluate(
    lab: LabFolder,
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Generators' files.")],
    where: Where = None,
    train: Annotated[
        list[str] | None,
        Option(metavar="SELECTOR", help="What ND is measured to; by default what was learnt."),
    ] = None,
    test: Annotated[
        list[str] | None,
        Option(metavar="SELECTOR", help="What to compare with; by default all other patients."),
    ] = None,
    n: Annotated[int, Option("-n", "--count", min=2, help="Synthetic spectra a class.")] = 1_000,
    t: Annotated[
        float, Option("-t", "--t", help="PIKE's bandwidth; 4 to compare with the paper's table.")
    ] = 8.0,
    detector: Annotated[bool, Option(help="Train the classifier that tells real from synthetic.")] = True,
    recipe: SameRecipe = None,
    device: Device = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Compare synthetic spectra with real ones: PIKE's tables, a detector, copies, and costs."""
    from maldiscope.workflows.synthesis import evaluate_generators

    options: dict[str, Any] = {
        "where": where,
        "train": train,
        "test": test,
        "recipe": recipe,
        "report": report,
    }
    options |= {"n": n, "t": t, "detector": detector, "device": device, "seed": seed, "jobs": jobs}
    with show_progress() as progress:
        found = evaluate_generators(lab, models, progress=progress, **options)
    note([*found.caveats, *found.notes])
    if json:
        say_json({**found.to_json(), "report": report})
        return
    say(f"{found.recipe} features, PIKE at t = {found.t:g}. A good generator matches the held-out rows.")
    _say_frame(found.readable(found.table.filter(regex="^(?!.*_sd$|pike_pairs)")))
    _say_frame(found.readable_costs())
    say(f"Report: {report}" if report else "For the figures, add --report quality.html.")


@app.command()
def augment(
    lab: LabFolder,
    models: Annotated[list[Path] | None, Argument(metavar="MODEL...", help="Generators' files.")] = None,
    top_up: Annotated[
        int | None, Option(min=1, metavar="N", help="Fill each class up to N; by default to the largest.")
    ] = None,
    synthetic_only: Annotated[bool, Option("--synthetic-only", help="Train on no real spectra.")] = False,
    species: Species = None,
    drug: Drug = None,
    where: Where = None,
    train: Train = None,
    validate: Validate = None,
    test: Annotated[
        list[str] | None, Option(metavar="SELECTOR", help="A test set. Repeat it to score several apart.")
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, help="Classifiers trained on each kind of data (3).")
    ] = None,
    recipe: SameRecipe = None,
    device: Device = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Find out whether synthetic spectra help a species classifier more than class weights do.

    With --drug it asks the same of resistance prediction. A generator like each MODEL, or else a fast VAE,
    is then fitted inside each fold.
    """
    from maldiscope.workflows import synthesis

    given = {"train": train, "validate": validate, "test": test, "repeats": repeats}
    options: dict[str, Any] = {name: value for name, value in given.items() if value}
    options |= {"species": species, "drug": drug, "where": where, "recipe": recipe, "report": report}
    options |= {
        "top_up": top_up,
        "synthetic_only": synthetic_only,
        "device": device,
        "seed": seed,
        "jobs": jobs,
    }
    with show_progress() as progress:
        found = synthesis.augment(lab, models or (), progress=progress, **options)
    note([*found.caveats, *found.notes])
    if json:
        say_json({**found.to_json(), "report": report})
        return
    say(f"Experiment: {found.experiment}")
    _say_frame(found.table())
    say("\n".join([*found.verdicts, f"Report: {report}" if report else "For more, add --report use.html."]))


def _say_frame(frame: "pd.DataFrame") -> None:
    say_table(list(frame.columns), frame.itertuples(index=False))
