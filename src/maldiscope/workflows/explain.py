"""The m/z regions behind a lab's models, one model, or single calls."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from maldiscope.cohort import Where
from maldiscope.compute import Progress, silent
from maldiscope.files import PathLike
from maldiscope.lab import Lab
from maldiscope.lab.cohorts import Reading
from maldiscope.resistance.calls import NO_CALL, probability
from maldiscope.resistance.explanation import Explained, Explanation
from maldiscope.resistance.model import Model
from maldiscope.resistance.predicting import Spot, call_with
from maldiscope.spectra import Spectrum
from maldiscope.spectra.reading import Paths
from maldiscope.workflows.panel import Panel, Source
from maldiscope.workflows.predict import find_spots

_SPECTRA_EXPLAINED = 300


def explain(
    source: Source,
    paths: Paths | Sequence[Spectrum] = (),
    *,
    species: str | None = None,
    drug: str | None = None,
    where: Where = None,
    identifications: PathLike | None = None,
    report: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = silent,
) -> list[Explained]:
    """Explain each model that fits `species` and `drug`; or, given spectra, each of their calls.

    A lab's model is explained on up to 300 of the lab's spectra. A model's file alone gives the overview
    that was stored when it was trained. Trees get TreeSHAP values, and linear models exact contributions.
    """
    panel = Panel.open(source)
    models = panel.fitting(species, drug)
    found = []
    if paths:
        for spot in panel.named(list(find_spots(panel, paths, identifications, None, [], jobs))):
            own = [model for model in models if not panel.classifier or model.species == spot.species]
            name = " ".join(filter(None, (spot.sample, spot.spot)))
            found += [explain_call(panel.in_force(model), spot, name) for model in own]
            if not own:
                found.append(
                    Explained(name, call=NO_CALL, reason=spot.problem or f"no model fits {spot.species}")
                )
            progress("Explaining calls", len(found), None)
    else:
        for done, model in enumerate(models):
            progress("Explaining models", done, len(models))
            explanation = _explain_lab(panel.lab, model, where, seed, jobs) if panel.lab else _overview(model)
            found.append(
                Explained(
                    model.title,
                    model.species,
                    model.drug,
                    explanation,
                    model.means,
                    caveats=model.training.caveats,
                )
            )
    if report:
        from maldiscope.reports.explanation import explanation_page

        explanation_page(found).write(report)
    return found


def _overview(model: Model) -> Explanation:
    return model.overview or model.explain(
        np.empty((0, len(model.recipe.mz)), np.float32)
    )  # raises, saying why


def _explain_lab(lab: Lab, model: Model, where: Where, seed: int, jobs: int | None) -> Explanation:
    selection = Reading.of(lab.store).choose(model.species, model.drug, model.recipe, where)
    facts = selection.facts.sample(min(len(selection.facts), _SPECTRA_EXPLAINED), random_state=seed)
    return model.explain(lab.cohort_of(replace(selection, facts=facts.sort_index()), jobs).X)


def explain_call(model: Model, spot: Spot, name: str) -> Explained:
    """One model's call of one spot, and the regions behind it."""
    (row,) = call_with(model, [spot])
    told = Explained(
        f"{name}: {model.title}",
        model.species,
        model.drug,
        call=row.call,
        reason=row.reason,
        caveats=model.training.caveats,
    )
    if row.log_odds is None:
        return told
    X = np.asarray(spot.features[model.recipe])[None]
    spectrum = model.scorer.fingerprinter.transform(X)[0]
    return replace(
        told,
        explanation=model.explain(X),
        means=model.means,
        spectrum=spectrum,
        probability=float(probability(np.array(row.log_odds))),
    )
