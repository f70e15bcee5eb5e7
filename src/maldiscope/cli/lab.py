"""Commands that fill and keep a lab: ingest, status, amend, exclude, forget, backup and log."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from maldiscope.cli.options import Drug, Identifications, Jobs, Json, LabFolder, Site, Species, Where
from maldiscope.cli.output import note, say, say_json, say_outcome, say_some, say_table, show_progress
from maldiscope.errors import InputError

Sample = Annotated[str | None, Option("--sample", help="A lab number.")]
ImportNumber = Annotated[
    int | None, Option("--import", min=1, max=2**62, help="An import's number, from status.")
]
IMeans = Annotated[str | None, Option("--i-means", help='What "I" counts as: susceptible or resistant.')]
Numbers = Annotated[
    str | None, Option("--numbers", help="What bare numbers among the results are: mic or disk.")
]
IdPattern = Annotated[
    str | None,
    Option("--id-pattern", metavar="REGEX", help=r"Finds the lab number in instrument ids, as in '^(\d+)_'."),
]
IdMap = Annotated[
    Path | None, Option("--id-map", metavar="TABLE", help="Columns 'instrument id' and 'sample'.")
]
Breakpoints = Annotated[
    Path | None, Option("--breakpoints", metavar="TABLE", help="Interprets MICs and zones.")
]
Window = Annotated[
    int | None, Option("--window", metavar="DAYS", help="How far a spectrum may be from its result (30).")
]


def ingest(
    lab: LabFolder,
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH]...", help="Files, folders or zips of spectra.")
    ] = None,
    results: Annotated[
        list[Path] | None, Option(metavar="TABLE", help="Results as CSV, TSV or Excel.")
    ] = None,
    identifications: Identifications = None,
    site: Site = None,
    species: Species = None,
    drug: Drug = None,
    i_means: IMeans = None,
    numbers: Numbers = None,
    column: Annotated[
        list[str] | None, Option(metavar="ROLE=HEADER", help="Name a column: sample=Auftrag.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="HEADER", help="Store this column too, for --where.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(help="For dates like 01/02/2024.")
    ] = None,
    id_pattern: IdPattern = None,
    id_map: IdMap = None,
    breakpoints: Breakpoints = None,
    window: Window = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Add spectra and results to a lab, in either order.

    The first ingest makes the lab. --species and --drug stand in for a column that the table lacks.
    The lab remembers the options from --i-means to --window, apart from --numbers.
    """
    from maldiscope.spectra.reading import nothing_usable
    from maldiscope.workflows import ingest as workflow

    with show_progress() as progress:
        done = workflow.ingest(
            lab,
            paths or (),
            results=results,
            identifications=identifications,
            site=site,
            species=species,
            drug=drug,
            i_means=i_means,
            numbers=numbers,
            columns=dict(_assignment(text, "--column sample=Auftrag") for text in column or ()),
            keep=keep,
            date_order=date_order,
            id_pattern=id_pattern,
            id_map=id_map,
            breakpoints=breakpoints,
            window_days=window,
            jobs=jobs,
            progress=progress,
        )
    note(done.notes)
    if json:
        say_json(asdict(done))
    if paths and not (done.added or done.known or done.table_rows):
        raise nothing_usable(done.rejected)
    if not json:
        say(done)
        say_some("Rejected", done.rejected)
        say_some(
            "Stored, but failing the quality checks",
            [f"{each.path}: {each.reason}" for each in done.flagged],
            10,
        )
        say_some("Conflicts", done.conflicts)
        say_some("Corrected results", done.corrections)
        say(f"\n{done.matching}")


def status(lab: LabFolder, json: Json = False) -> None:
    """Show what is matched and what is not, and which pairs can be trained."""
    from maldiscope.cohort import MIN_PATIENTS
    from maldiscope.lab import Lab

    state = Lab.open(lab).status(brief=not json)
    if json:
        say_json(state.to_json())
        return
    say(f"{lab}: {state.spectra:,} {'simulated ' * state.simulated}spectra, {state.matched:,} with a result.")
    say_table(["From files to isolates", "Count"], [list(each.values()) for each in state.funnel])
    if state.pairs:
        header = ["Species", "Drug", "Isolates", "Resistant", "R patients", "S patients", "Can be trained"]
        verdicts = {True: "yes", False: f"too few: {MIN_PATIENTS} a class"}
        shown = [pair for i, pair in enumerate(state.pairs) if pair.eligible or i < 15]
        say_table(header, [[*list(vars(pair).values())[:-1], verdicts[pair.eligible]] for pair in shown])
        if len(shown) < len(state.pairs):
            say(f"... and {len(state.pairs) - len(shown):,} smaller pairs; --json lists them all.")
    names = ("number", "kind", "spectra", "results", "site", "meaning_of_i", "source")
    header = ["Import", "Kind", "Spectra", "Results", "Site", '"I" is', "Source"]
    say_table(header, [[each[name] for name in names] for each in state.imports[-15:]])
    unmatched = [
        f"{each['sample']} {each['spot'] or ''}"
        + (f" - near miss: {each['near_miss']}" if each["near_miss"] else "")
        for each in state.unmatched_spectra
    ]
    say_some("Spectra without a row in the results", unmatched, 10, state.totals["unmatched_spectra"])
    say_some("Results without a spectrum", state.unmatched_results, 10, state.totals["unmatched_results"])
    say_some(
        "Ambiguous spectra",
        [f"{each['sample']}: {each['reason']}" for each in state.ambiguous],
        10,
        state.totals["ambiguous"],
    )
    say_some(
        "Contradictory results",
        ["{isolate}, {drug}: {values}".format(**each) for each in state.contradictory],
        10,
        state.totals["contradictory"],
    )
    note(state.notes)


def amend(
    lab: LabFolder,
    sample: Sample = None,
    drug: Drug = None,
    result: Annotated[str | None, Option(help="The right result of --sample for --drug: R, S or I.")] = None,
    species: Species = None,
    isolate: Annotated[str | None, Option(help="The isolate number, if the sample has several.")] = None,
    date: Annotated[str | None, Option(help="The year, month or day, if the lab number recurs.")] = None,
    where: Where = None,
    set_sample: Annotated[str | None, Option(help="The right lab number of the selected spectra.")] = None,
    set_species: Annotated[str | None, Option(help="The right species of the selected spectra.")] = None,
    import_number: ImportNumber = None,
    site: Site = None,
    i_means: IMeans = None,
    numbers: Numbers = None,
    merge_species: Annotated[
        list[str] | None, Option(metavar="NEW=A,B", help="Count species under one name.")
    ] = None,
    merge_drugs: Annotated[
        list[str] | None, Option(metavar="NEW=A,B", help="Count drugs under one name.")
    ] = None,
    id_pattern: IdPattern = None,
    id_map: IdMap = None,
    breakpoints: Breakpoints = None,
    window: Window = None,
    drop_features: Annotated[bool, Option("--drop-features", help="Empty the cache of features.")] = False,
    json: Json = False,
) -> None:
    """Correct a result, a spectrum's names, an import or a setting.

    \b
    maldiscope amend lab --sample 000123 --drug oxacillin --result S
    maldiscope amend lab --import 3 --site Basel --i-means susceptible
    maldiscope amend lab --merge-drugs ceftriaxone=cefotaxime
    """
    from maldiscope.workflows import upkeep

    def merges(texts: list[str] | None) -> dict[str, list[str]] | None:
        pairs = [_assignment(text, "ceftriaxone=cefotaxime") for text in texts or ()]
        return {new: olds.split(",") for new, olds in pairs} or None

    done = upkeep.amend(
        lab,
        sample=sample,
        drug=drug,
        result=result,
        species=species,
        isolate=isolate,
        date=date,
        where=where,
        set_sample=set_sample,
        set_species=set_species,
        import_number=import_number,
        site=site,
        i_means=i_means,
        numbers=numbers,
        merge_species=merges(merge_species),
        merge_drugs=merges(merge_drugs),
        id_pattern=id_pattern,
        id_map=id_map,
        breakpoints=breakpoints,
        window_days=window,
        drop_features=drop_features,
    )
    say_outcome("\n".join(done), {"changed": done}, json)


def exclude(
    lab: LabFolder,
    sample: Sample = None,
    where: Where = None,
    reason: Annotated[str, Option(help="Why, for the audit log.")] = "set aside",
    undo: Annotated[bool, Option("--undo", help="Let the spectra back in.")] = False,
    json: Json = False,
) -> None:
    """Set spectra aside, so that no analysis uses them. They stay stored."""
    from maldiscope.workflows import upkeep

    count = upkeep.exclude(lab, sample=sample, where=where, reason=reason, undo=undo)
    say_outcome(f"{count:,} spectra are {'in use again' if undo else 'set aside'}.", {"spectra": count}, json)


def forget(
    lab: LabFolder,
    patient: Annotated[str | None, Option(metavar="ID", help="The id as the results table gives it.")] = None,
    site: Site = None,
    import_number: ImportNumber = None,
    json: Json = False,
) -> None:
    """Erase a patient for good, or take back an import."""
    from maldiscope.workflows import upkeep

    gone = upkeep.forget(lab, patient=patient, site=site, import_number=import_number)
    note(["Models and backups made before now have not changed. Train again to replace the models."])
    say_outcome(f"Erased {gone['spectra']:,} spectra and {gone['results']:,} results.", gone, json)


def backup(
    lab: LabFolder, target: Annotated[Path, Argument(help="A new folder.")], json: Json = False
) -> None:
    """Copy a lab with its key and models, even while it is in use."""
    from maldiscope.workflows import upkeep

    folder = upkeep.backup(lab, target).folder
    say_outcome(f"Copied the lab to {folder}.", {"path": folder}, json)


def log(lab: LabFolder, json: Json = False) -> None:
    """Show the audit log: everything that has been done to the lab."""
    from maldiscope.files import plain
    from maldiscope.lab import Lab

    entries = plain(Lab.open(lab).audit_log().to_dict("records"))
    lines = (
        f"{each['at']}  {each['action']}  {each['sample'] or ''}  "
        + ", ".join(f"{k}={v}" for k, v in each["detail"].items())
        for each in entries
    )
    say_outcome("\n".join(lines), {"entries": entries}, json)


def _assignment(text: str, example: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name.strip() and value.strip()):
        raise InputError(f"Cannot read '{text}'. Write it like: {example}")
    return name.strip(), value.strip()
