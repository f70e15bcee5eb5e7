"""The report of `validate`: the validation paper's tables and figures."""

from collections.abc import Sequence

import pandas as pd
from plotly import graph_objects as go

from maldiscope.reports.figures import (
    COLOURS,
    GUIDE,
    MUTED,
    label,
    new_figure,
    precision_recall_figure,
    roc_figure,
)
from maldiscope.reports.page import Block, Chart, Heading, Page, Table, Text
from maldiscope.resistance.study import Study, joined
from maldiscope.resistance.study.designs import RETRAINED

_DESIGNS = {
    "random": "random splits",
    "site": "across sites",
    "time": "over time",
    "size": "by training size",
}
_WORDS = "AUROC in words: 0.9 excellent, 0.8 good, 0.7 moderate, 0.6 poor, below that random."


def study_page(studies: Sequence[Study]) -> Page:
    """One page for the studies of one design."""
    first = studies[0]
    cohorts = joined(studies, "cohort").drop(columns="data")
    cohorts["resistance_rate"] = cohorts["resistance_rate"].map("{:.1%}".format)
    blocks: list[Block] = [
        Heading("Cohorts"),
        Table(cohorts.rename(columns=lambda name: name.replace("_", " ").capitalize())),
    ]
    for study in studies:
        figures = {"random": _random, "site": _site, "time": _time, "size": _size}[study.design](study)
        blocks += [
            Heading(study.title),
            *figures,
            _summary(study),
            *_comparisons(study),
            *map(Text, study.notes),
        ]
        if len(study.failures):
            blocks.append(
                Table(
                    study.failures.rename(columns=str.capitalize),
                    "Cells of the grid that failed, and so could not win.",
                )
            )
    subtitle = (
        f"{first.repeats} repeats, each tuned in 5 inner folds on the "
        f"{first.grid} grid; stratified, weighted, and grouped by {first.group}."
    )
    caveats = list(dict.fromkeys(caveat for study in studies for caveat in study.caveats))
    return Page(
        f"Validation {_DESIGNS[first.design]}".replace("random", "on random"), subtitle, blocks, caveats
    )


def _random(study: Study) -> list[Block]:
    best = study.rows.loc[study.rows["auroc"].idxmax()]
    curves = {key[0]: scored for key, scored in study.curves.items()}
    return [
        Text(
            f"The best learner is {best['learner']}, with a mean AUROC of {best['auroc']:.2f}: {best['verdict']}."
        ),
        Chart(
            _boxes(study, "auroc", 0.5),
            "AUROC on each repeat's test isolates. The dotted line is chance.",
            wide=False,
        ),
        Chart(
            _boxes(study, "auprc", best["resistance_rate"]),
            "AUPRC. The dotted line is the resistance rate.",
            wide=False,
        ),
        Chart(roc_figure(curves), "ROC curves, pooled over the repeats.", wide=False),
        Chart(precision_recall_figure(curves), "Precision and recall, pooled over the repeats.", wide=False),
    ]


def _boxes(study: Study, metric: str, chance: float) -> go.Figure:
    figure = new_figure("", metric.upper(), showlegend=False, xaxis_type="category")
    for learner, rows in study.splits.groupby("learner", sort=False):
        figure.add_box(
            y=rows[metric],
            name=label(learner),
            boxpoints="all",
            pointpos=0,
            jitter=0.4,
            marker_size=4,
            line_width=1.5,
        )
    return figure.add_hline(chance, line=GUIDE).update_yaxes(autorangeoptions_include=[chance - 0.02])


def _site(study: Study) -> list[Block]:
    rows = study.rows.assign(
        pair=[
            label(f"{train} → {test}")
            for train, test in zip(study.rows["train"], study.rows["test"], strict=True)
        ]
    )
    order = rows.sort_values("test", kind="stable")["pair"].unique()
    grid = rows.pivot(index="pair", columns="learner", values="auroc").loc[order, rows["learner"].unique()]
    figure = new_figure(
        "", "Trained on → tested on", 110 + 38 * len(grid), yaxis_autorange="reversed", xaxis_type="category"
    )
    bar = {"title": "AUROC", "thickness": 12, "outlinewidth": 0}
    style = {
        "colorscale": "Blues",
        "zmin": 0.5,
        "zmax": 1,
        "texttemplate": "%{z:.2f}",
        "xgap": 2,
        "ygap": 2,
        "colorbar": bar,
    }
    figure.add_heatmap(z=grid.to_numpy(), x=list(map(label, grid.columns)), y=list(grid.index), **style)
    curves = {
        f"{train} → {test}": scored
        for (learner, train, test), scored in study.curves.items()
        if learner == study.best_learner
    }
    return [
        Chart(figure, "Mean AUROC for each pair of sites. Pooled models are trained on all the sites."),
        Chart(roc_figure(curves), f"ROC curves of {study.best_learner}.", wide=False),
        Chart(precision_recall_figure(curves), f"Precision and recall of {study.best_learner}.", wide=False),
    ]


def _line(
    figure: go.Figure,
    x: Sequence[object],
    rows: pd.DataFrame,
    metric: str,
    name: str,
    colour: int,
    dash: str = "solid",
) -> None:
    bars = {"array": rows[f"{metric}_sd"], "thickness": 1, "width": 3}
    line = {"color": COLOURS[colour % len(COLOURS)], "dash": dash}
    figure.add_scatter(
        x=list(x),
        y=rows[metric],
        error_y=bars,
        name=label(name),
        mode="lines+markers",
        line=line,
        showlegend=True,
    )


def _time(study: Study) -> list[Block]:
    best, once = study.best_learner, study.rows[study.rows["train"] != RETRAINED]
    own = study.rows[study.rows["learner"] == best]
    kept, retrained = own[own["train"] != RETRAINED], own[own["train"] == RETRAINED]
    decay = new_figure(
        "Test period", "AUROC, AUPRC and resistance rate", 420, xaxis_type="category", yaxis_range=[0, 1]
    )
    decay.add_bar(
        x=kept["test"],
        y=kept["resistance_rate"],
        name="Resistance rate",
        marker_color=MUTED,
        opacity=0.3,
        width=0.3,
    )
    for colour, (name, rows) in enumerate((("trained once", kept), ("retrained each half year", retrained))):
        for metric, dash in (("auroc", "solid"), ("auprc", "dash")):
            _line(decay, rows["test"], rows, metric, f"{metric.upper()}, {name}", colour, dash)
    first, last = kept.iloc[0], kept.iloc[-1]
    told = (
        f"Trained once, {best} goes from an AUROC of {first['auroc']:.2f} "
        f"in its training window to {last['auroc']:.2f} in {last['test']}"
    )
    blocks: list[Block] = [
        Text(f"{told}. Retrained each half year, it has {retrained['auroc'].iloc[-1]:.2f} there."),
        Chart(
            decay,
            f"{best}, the best learner in the training window: mean and SD over the repeats, on new patients.",
        ),
    ]
    if once["learner"].nunique() > 1:
        figure = new_figure("Test period", "AUROC", xaxis_type="category")
        for colour, (learner, rows) in enumerate(once.groupby("learner", sort=False)):
            _line(figure, rows["test"], rows, "auroc", str(learner), colour)
        blocks.append(Chart(figure, "Every learner, trained once."))
    return blocks


def _size(study: Study) -> list[Block]:
    figure = new_figure("Training isolates", "AUROC", 400, xaxis_type="log")
    for colour, (learner, rows) in enumerate(study.rows.groupby("learner", sort=False)):
        _line(figure, rows["train_isolates"], rows, "auroc", str(learner), colour)
    figure.update_xaxes(tickvals=study.rows["train_isolates"].unique(), tickformat=",d")
    return [Text(study.isolates_needed()), Chart(figure, "The learning curve: mean and SD over the repeats.")]


def _summary(study: Study) -> Table:
    rows = study.rows

    def with_sd(name: str) -> list[str]:
        return [
            f"{mean:.2f}" + (f" ± {sd:.2f}" if pd.notna(sd) else "")
            for mean, sd in zip(rows[name], rows[f"{name}_sd"], strict=True)
        ]

    columns = {
        "Learner": rows["learner"],
        "Trained on": rows["train"],
        "Tested on": rows["test"],
        "AUROC": with_sd("auroc"),
    }
    columns |= {
        "In words": rows["verdict"],
        "AUPRC": with_sd("auprc"),
        "Test isolates": rows["test_isolates"],
    }
    return Table(
        pd.DataFrame(columns | {"Resistant": rows["resistance_rate"].map("{:.0%}".format)}),
        f"Mean ± SD over the repeats. {_WORDS}",
    )


def _comparisons(study: Study) -> list[Block]:
    rows = study.comparisons
    if rows.empty:
        return []
    change = [f"{row.difference:+.3f} ({row.low:+.3f} to {row.high:+.3f})" for row in rows.itertuples()]
    columns = {
        "Learner": rows["learner"],
        "Tested on": rows["test"],
        "Trained on": rows["train"],
        "Instead of": rows["reference"],
    }
    columns |= {"Change in AUROC": change, "Verdict": rows["verdict"], "Wilcoxon p": rows["wilcoxon_p"]}
    caption = (
        "The 95% interval and the verdict come from a bootstrap "
        "over the test patients. The Wilcoxon signed-rank test is "
        "the paper's; the repeats overlap, so it finds differences too often."
    )
    return [Table(pd.DataFrame(columns), caption, decimals=3)]
