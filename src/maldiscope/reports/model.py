"""The report of `train`: how well each model ranks isolates, and how far its calls can be trusted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from plotly import graph_objects as go

from maldiscope.learning.metrics import Estimate, auroc_in_words
from maldiscope.reports.explanation import importance_figure, regions_table
from maldiscope.reports.figures import (
    CLASS_COLOURS,
    COLOURS,
    GUIDE,
    new_figure,
    precision_recall_figure,
    roc_figure,
)
from maldiscope.reports.page import Block, Chart, Heading, Page, Table, Text, Tiles
from maldiscope.resistance.calls import CallRecord, probability
from maldiscope.resistance.model import Model, Validation

FORWARD, GROUPED = "Forward in time", "Random folds of patients"


def model_page(models: Sequence[Model], preface: Sequence[str] = ()) -> Page:
    """One page for the models of one training."""
    blocks: list[Block] = [*map(Text, preface), *([_overview(models)] if len(models) > 1 else [])]
    for model in models:
        blocks += _model_blocks(model)
    caveats = list(dict.fromkeys(caveat for model in models for caveat in model.training.caveats))
    title = "Resistance models" if len(models) > 1 else "Resistance model"
    return Page(title, f"Trained on {models[0].training.trained_on}. Intervals are 95%.", blocks, caveats)


def _overview(models: Sequence[Model]) -> Table:
    rows = [
        (
            model.title,
            model.training.isolates,
            f"{model.record.prevalence:.0%}",
            f"{model.auroc}, {auroc_in_words(model.auroc.value)}",
            f"{model.record.called.value:.0%}",
            _predictive_value(model, "R"),
            _predictive_value(model, "S"),
        )
        for model in models
    ]
    columns = ["Model", "Isolates", "Resistant", "AUROC", "Called", "R calls right", "S calls right"]
    return Table(pd.DataFrame(rows, columns=columns))


def _predictive_value(model: Model, call: str) -> str:
    threshold = model.thresholds.r_above if call == "R" else model.thresholds.s_below
    return "no such calls" if threshold is None else f"{model.record.predictive_value(call):.0%}"


def _model_blocks(model: Model) -> list[Block]:
    record, auroc, how = model.record, model.auroc, FORWARD if model.forward else GROUPED
    validations = {name: each for name, each in ((FORWARD, model.forward), (GROUPED, model.grouped)) if each}
    curves = {name: (each.y, each.log_odds, each.weights) for name, each in validations.items()}
    at_prevalence = f"at the local resistance rate of {record.prevalence:.0%}"
    blocks: list[Block] = [Heading(model.title)]
    if model.withheld:
        blocks.append(Text(f"This model gives probabilities only, because {model.withheld}.", alert=True))
    tiles = [
        (
            f"AUROC, {how.lower()}",
            f"{auroc.value:.2f}",
            f"{auroc.low:.2f} to {auroc.high:.2f}: {auroc_in_words(auroc.value)}",
        ),
        ("Isolates that get a call", f"{record.called.value:.0%}", "the rest wait for the test"),
        ("R calls that are right", _predictive_value(model, "R"), at_prevalence),
        ("S calls that are right", _predictive_value(model, "S"), at_prevalence),
    ]
    blocks += [
        Tiles(tiles),
        Chart(roc_figure(curves), "ROC curves, on patients that the scoring model had not seen.", wide=False),
        Chart(
            precision_recall_figure(curves),
            "Precision and recall. The dotted line is the resistance rate.",
            wide=False,
        ),
        Chart(
            _scores_figure(model),
            "Held-out probabilities by true result. No call is made between the thresholds.",
            wide=False,
        ),
        Chart(
            calibration_figure(model.headline),
            f"Calibration ({how.lower()}): predicted against observed resistance.",
            wide=False,
        ),
        _validation_table(validations),
    ]
    if not model.withheld:
        blocks.append(_calls_table(model))
    if model.overview:
        caption = "What the model leans on, over the mean resistant and susceptible spectra."
        blocks += [
            Chart(importance_figure(model.overview, model.means), caption),
            regions_table(model.overview, 5),
        ]
    return [*blocks, _training_table(model), *(Text(note) for note in model.training.notes)]


def _validation_table(validations: dict[str, Validation]) -> Table:
    rows = [
        (
            name,
            str(v.auroc),
            str(v.auprc),
            round(v.weights.sum()),
            f"{np.average(v.y, weights=v.weights):.0%}",
        )
        for name, v in validations.items()
    ]
    caption = "Intervals come from a bootstrap over patients. " + (
        "Forward in time, models fitted on the earlier isolates (half of them, then three quarters) "
        "score the new patients who came next."
        if FORWARD in validations
        else "There were too few dated isolates to validate forward in time, which usually gives a lower figure."
    )
    return Table(
        pd.DataFrame(rows, columns=["Validation", "AUROC", "AUPRC", "Isolates", "Resistant"]), caption
    )


def _calls_table(model: Model) -> Table:
    def measured(record: CallRecord) -> list[str]:
        wrong = f"{record.wrong_among_calls:.1%}" if record.called.value else "no calls"
        return [f"{record.false_s:.1%}", f"{record.false_r:.1%}", f"{record.called:.0%}", wrong]

    promise = model.promise
    columns = {
        "Calls": [
            "Resistant, called S",
            "Susceptible, called R",
            "Isolates that get a call",
            "Wrong among the calls",
        ],
        f"Limit, with {promise.confidence:.0%} confidence": [
            f"{promise.false_s:.1%}",
            f"{promise.false_r:.1%}",
            "",
            "",
        ],
        "Held-out folds": measured(model.record),
    }
    caption = (
        "One isolate a patient. The limits hold while the lab's spectra "
        "stay as they were. The held-out folds also set the thresholds."
    )
    if model.forward_record:
        columns[FORWARD] = measured(model.forward_record)
        caption += (
            " Forward in time is an independent check, by earlier "
            "models with fewer isolates, which call less often."
        )
    return Table(pd.DataFrame(columns), caption)


def _training_table(model: Model) -> Table:
    facts = model.training
    rows = {
        "Model": f"{model.name}: the {facts.learner} learner on {model.recipe.name} features, seed {facts.seed}",
        "Isolates": f"{facts.isolates:,} ({facts.resistant:,} resistant), in {facts.spectra:,} spectra",
        "Patients": (
            f"{facts.resistant_patients:,} with a resistant isolate, "
            f"{facts.susceptible_patients:,} with a susceptible one"
        ),
        "Dates": f"{facts.first_date} to {facts.last_date}" if facts.first_date else "",
        "Sites": ", ".join(facts.sites),
        "Instruments": ", ".join(facts.instruments),
        '"I" counted as': facts.meaning_of_i,
    }
    return Table(pd.DataFrame([row for row in rows.items() if row[1]], columns=["Training", ""]))


def _scores_figure(model: Model) -> go.Figure:
    held_out, edges = model.grouped, np.linspace(0, 1, 41)
    figure = new_figure(
        "Probability of resistance",
        "Share of the class",
        barmode="overlay",
        bargap=0.05,
        yaxis_tickformat=".0%",
    )
    for name, title, rows in (("S", "Susceptible", ~held_out.y), ("R", "Resistant", held_out.y)):
        counts = np.histogram(probability(held_out.log_odds[rows]), edges, weights=held_out.weights[rows])[0]
        figure.add_bar(
            x=(edges[1:] + edges[:-1]) / 2,
            y=counts / counts.sum(),
            name=title,
            marker_color=CLASS_COLOURS[name],
            opacity=0.65,
        )
    for text, threshold, side in (
        ("← S", model.thresholds.s_below, "top left"),
        ("R →", model.thresholds.r_above, "top right"),
    ):
        if threshold is not None:
            figure.add_vline(
                float(probability(np.array(threshold))),
                line=GUIDE | {"color": "#1c2733"},
                annotation_text=text,
                annotation_position=side,
            )
    return figure


def calibration_figure(validation: Validation) -> go.Figure:
    """Observed against predicted resistance, in up to ten bands of equal size."""
    figure = new_figure(
        "Predicted probability",
        "Observed share resistant",
        xaxis_range=[0, 1],
        yaxis_range=[0, 1.01],
        showlegend=False,
    )
    figure.add_scatter(x=[0, 1], y=[0, 1], mode="lines", line=GUIDE, hoverinfo="skip")
    bands = np.array_split(np.argsort(validation.log_odds), int(np.clip(len(validation.y) // 40, 2, 10)))
    weights, predicted = validation.weights, probability(validation.log_odds)
    seen = [
        Estimate.of_share(round(weights[rows] @ validation.y[rows]), max(round(weights[rows].sum()), 1))
        for rows in bands
    ]
    bars = {
        "array": [e.high - e.value for e in seen],
        "arrayminus": [e.value - e.low for e in seen],
        "thickness": 1,
        "width": 0,
    }
    x = [np.average(predicted[rows], weights=weights[rows]) for rows in bands]
    return figure.add_scatter(
        x=x, y=[e.value for e in seen], error_y=bars, mode="lines+markers", line_color=COLOURS[0]
    )
