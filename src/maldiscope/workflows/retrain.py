"""Retrain the models that are due."""

from dataclasses import asdict, dataclass
from typing import Any

from maldiscope.compute import Progress, silent
from maldiscope.drift.monitoring.alarms import days_of_change
from maldiscope.errors import NotEnoughDataError
from maldiscope.files import PathLike
from maldiscope.lab import Lab
from maldiscope.lab.cohorts import Reading
from maldiscope.resistance.learners import Examples
from maldiscope.resistance.model import Model
from maldiscope.resistance.renewal import FEWEST_NEW_PATIENTS, MARGIN, Contest, contest, new_rows, why_due
from maldiscope.resistance.training import require_patients, train_model
from maldiscope.workflows.monitor import monitor
from maldiscope.workflows.panel import Panel
from maldiscope.workflows.train import add_species_classifier


@dataclass(frozen=True)
class Retrained:
    """What became of one active model. `due` says why it was challenged; `waiting`, why it could not be yet."""

    species: str | None
    drug: str | None
    title: str
    due: str | None
    waiting: str | None = None
    contest: Contest | None = None
    challenger: str | None = None

    @property
    def promoted(self) -> bool:
        """Whether a challenger is now the active model."""
        return bool(self.contest and self.contest.promoted)

    def __str__(self) -> str:
        if not self.contest:
            return f"{self.title}: " + (
                f"due ({self.due}), but waiting. {self.waiting}" if self.due else "not due."
            )
        found = self.contest
        return (
            f"{self.title}: due ({self.due}). On {found.isolates:,} recent isolates the challenger has an AUROC of "
            f"{found.challenger:.2f} and the champion {found.champion:.2f}, a difference of {found.difference:+.2f}. "
            f"The challenger is {'promoted' if found.promoted else 'not promoted'}: {found.verdict}."
        )


def retrain(
    lab: Lab | PathLike,
    *,
    species: str | None = None,
    drug: str | None = None,
    force: bool = False,
    margin: float = MARGIN,
    report: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = silent,
) -> list[Retrained]:
    """Challenge each active model that is due: after six months of newer isolates, or on an alarm.

    A challenger has the champion's learner, limits and selection, and all the data to date. It is stored
    either way, and becomes the active model unless its AUROC on recent patients is lower by more than `margin`.
    """
    lab, outcomes, challengers = Lab.open(lab), [], list[Model]()
    monitor(lab, jobs=jobs, progress=progress)
    panel, reading, alarms = Panel.open(lab), Reading.of(lab.store), lab.alarms()
    for champion in panel.fitting(species, drug):
        facts, names = champion.training, (champion.species, champion.drug, champion.title)
        due = "asked for" if force else None
        try:
            chosen = reading.choose(champion.species, champion.drug, champion.recipe, facts.selection)
            touching = [alarm.date for alarm in alarms if alarm.species in (None, champion.species)]
            due = due or (facts.last_date and why_due(champion, chosen.facts["date"].max().date(), touching))
            if not due:
                outcomes.append(Retrained(*names, None))
                continue
            cohort = lab.cohort_of(chosen, jobs, progress)
            require_patients(
                Examples.of(cohort).take(new_rows(champion, cohort)),
                "The time since training",
                FEWEST_NEW_PATIENTS,
            )
        except NotEnoughDataError as error:
            outcomes.append(Retrained(*names, due or "unknown", str(error)))
            continue
        settings: dict[str, Any] = {
            "learner": facts.learner,
            "grid": facts.grid,
            "selection": facts.selection,
            "changes": days_of_change(alarms, champion.species),
        }
        challenger = train_model(
            cohort, promise=champion.promise, seed=seed, jobs=jobs, progress=progress, **settings
        )
        found = contest(champion, challenger, cohort, margin, champion.name in panel.suspended)
        detail = {"name": challenger.name, "champion": champion.name, "due": due, "contest": asdict(found)}
        lab.registry.add(
            challenger.species, challenger.drug, challenger.save, active=found.promoted, **detail
        )
        outcomes.append(Retrained(*names, due, None, found, challenger.name))
        challengers.append(challenger)
    if any(each.promoted for each in outcomes):
        add_species_classifier(lab, reading, challengers, jobs)
        monitor(lab, jobs=jobs, progress=progress)
    if report and challengers:
        from maldiscope.reports.model import model_page

        model_page(challengers, [str(each) for each in outcomes]).write(report)
    return outcomes
