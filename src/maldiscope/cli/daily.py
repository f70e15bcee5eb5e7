"""Commands for every day: watch, monitor, retrain, models and serve."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from maldiscope.cli.options import Drug, Jobs, Json, LabFolder, Report, Seed, Site, Species
from maldiscope.cli.output import note, say, say_json, say_outcome, say_table, show_progress


def watch(
    lab: LabFolder,
    folder: Annotated[Path, Argument(help="Where the instrument's runs and the results tables arrive.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="For each run's CSV and JSON; LAB/calls by default."),
    ] = None,
    site: Site = None,
    interval: Annotated[float, Option(min=0.01, help="Seconds between polls.")] = 5.0,
    settle: Annotated[float, Option(min=0, help="Seconds that a file must stay unchanged.")] = 3.0,
    patience: Annotated[
        float, Option(min=0, help="Seconds before a file that is cut short counts as broken.")
    ] = 600.0,
    once: Annotated[bool, Option("--once", help="Take in what is there now, and stop.")] = False,
    retrain: Annotated[bool, Option("--retrain", help="Also run retrain once a day.")] = False,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Pick up new spots and results, call them, and monitor the models."""
    from maldiscope.workflows import watch as workflow

    done = workflow.watch(
        lab,
        folder,
        output=output,
        site=site,
        interval_s=interval,
        settle_s=settle,
        patience_s=patience,
        once=once,
        retraining=retrain,
        jobs=jobs,
        tell=lambda text: say(f"{datetime.now():%Y-%m-%d %H:%M:%S}  {text}", err=True),
    )
    counts = {name: getattr(done, name) for name in ("spectra", "results", "calls", "waiting")}
    say_outcome(
        "{spectra:,} new spectra, {results:,} results and "
        "{calls:,} calls; {waiting:,} files are still waited for.".format(**counts),
        counts,
        json,
    )


def monitor(
    lab: LabFolder,
    until: Annotated[
        str | None, Option(metavar="DATE", help="Replay up to this day, and change nothing.")
    ] = None,
    acknowledge: Annotated[
        int | None, Option(metavar="NUMBER", min=1, max=2**62, help="Mark this alarm as seen.")
    ] = None,
    report: Report = None,
    seed: Annotated[
        int, Option(hidden=True)
    ] = 0,  # every analysis takes it; this one draws nothing at random
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Check all that has come since training, and raise an alarm for each event."""
    from maldiscope.workflows import monitor as workflow

    if acknowledge:
        workflow.acknowledge(lab, acknowledge)
    with show_progress() as progress:
        found = workflow.monitor(lab, until=until, report=report, jobs=jobs, progress=progress)
    note(found.notes)
    if json:
        health = [each.to_json() for each in found.health]
        say_json(
            {
                "alarms": [each.to_json() for each in found.alarms],
                "models": health,
                "until": found.until,
                "simulated": found.simulated,
                "notes": found.notes,
            }
        )
        return
    for each in found.health:
        isolates, results = (sum(each.quarters.get(name, ())) for name in ("isolates", "results"))
        say(f"{each.title}: {isolates:,} isolates since training, and results of {results:,} new patients.")
    say(f"Alarms up to {found.until}{' (simulated)' * found.simulated}: {len(found.alarms) or 'none'}.")
    for alarm in found.alarms:
        state = " (acknowledged)" * bool(alarm.acknowledged)
        say(
            f"\n{f'Alarm {alarm.number}, ' if alarm.number else ''}{alarm.date}: "
            f"{alarm.cause}, {alarm.species or alarm.instrument or 'all'}{state}"
        )
        for line in (*alarm.findings[:5], alarm.effect, f"Next: {alarm.next_step}"):
            say(f"  {line}")
    for each in (each for each in found.health if each.suspended):
        say(f"\n{each.title} makes no calls: {each.suspended}.")


def retrain(
    lab: LabFolder,
    species: Species = None,
    drug: Drug = None,
    force: Annotated[bool, Option("--force", help="Challenge models that are not due.")] = False,
    margin: Annotated[
        float, Option(help="How much lower a challenger's AUROC may be; negative asks for a gain.")
    ] = 0.02,
    report: Report = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Challenge each model that is due with one trained on all the data to date."""
    from maldiscope.workflows import retrain as workflow

    with show_progress() as progress:
        outcomes = workflow.retrain(
            lab,
            species=species,
            drug=drug,
            force=force,
            margin=margin,
            report=report,
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
    say_outcome(
        "\n".join(map(str, outcomes)),
        {"models": [asdict(each) | {"promoted": each.promoted} for each in outcomes]},
        json,
    )


def models(
    lab: LabFolder,
    promote: Annotated[
        int | None, Option(metavar="NUMBER", min=1, max=2**62, help="Make this model active.")
    ] = None,
    rollback: Annotated[
        bool, Option("--rollback", help="Go back to the model that was active before.")
    ] = False,
    species: Species = None,
    drug: Drug = None,
    json: Json = False,
) -> None:
    """List a lab's models, promote one, or roll one back."""
    from maldiscope.workflows import models as workflow

    listed = workflow.models(lab, promote=promote, rollback=rollback, species=species, drug=drug)
    if json:
        say_json({"models": listed})
        return
    rows = [
        [
            m["number"],
            m["model"] + " (simulated)" * m["simulated"],
            m["learner"],
            m["last_date"],
            m["isolates"],
            m["auroc"],
            "suspended" if m["active"] and m["suspended"] else "active" * m["active"],
        ]
        for m in listed
    ]
    say_table(["Number", "Model", "Learner", "Data until", "Isolates", "AUROC", "State"], rows)


def serve(
    lab: LabFolder,
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65_535)] = 8000,
    token: Annotated[
        str | None,
        Option(envvar="MALDISCOPE_TOKEN", help="16 characters or more; better set as MALDISCOPE_TOKEN."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A further name that this server goes by.")
    ] = None,
    max_upload: Annotated[int, Option(metavar="MB", min=1, help="The largest upload.")] = 200,
    site: Site = None,
) -> None:
    """Serve the page for the bench, and the JSON API."""
    from maldiscope import web

    web.serve(
        lab,
        host=host,
        port=port,
        token=token,
        allowed_hosts=allow_host or (),
        max_upload_mb=max_upload,
        site=site,
        announce=lambda text: say(text, err=True),
    )
