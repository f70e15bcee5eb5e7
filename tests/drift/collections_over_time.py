"""Small collections whose truth is written in the test. They share nothing with the simulated hospital."""

import numpy as np
import pandas as pd

from maldiscope import Cohort, Recipe
from maldiscope.spectra.steps import IntegrateCells

RECIPE = Recipe("short", (IntegrateCells(3_000.0, 6_000.0, 1_500),))
USUAL_PEAKS = {float(mz): 1.0 + i % 3 for i, mz in enumerate(np.geomspace(3_050, 5_900, 20).round())}
MARKER_MZ = 3_445.0


def isolates(years=(2021, 2022, 2023), weeks=20, per_week=3):
    """A row an isolate: in each week, so many of each class."""
    rows = [
        (f"{year}-{week}-{name}{i}", name, pd.Timestamp(year, 1, 8) + pd.Timedelta(weeks=week))
        for year in years
        for week in range(weeks)
        for name in "RS"
        for i in range(per_week)
    ]
    table = pd.DataFrame(rows, columns=["isolate", "class", "date"])
    return table.assign(patient="p" + table["isolate"])


def scores(table, seed=0, week_sd=0.0):
    """The table with scores about +2 for R and -2 for S, with an SD of 1, and an effect of each week."""
    rng, week = np.random.default_rng(seed), pd.factorize(table["date"])[0]
    noise = rng.normal(size=len(table)) + rng.normal(0, week_sd, week.max() + 1)[week]
    return table.assign(score=np.where(table["class"] == "R", 2.0, -2.0) + noise)


def cohort(table, change=lambda row, peaks: peaks, seed=0):
    """A spectrum for each row: the usual peaks, a marker in R, and whatever `change` makes of them."""
    rng, mz = np.random.default_rng(seed), RECIPE.mz
    weekly_error = dict(zip(table["date"], rng.normal(0, 1e-4, len(table)), strict=True))
    X = rng.normal(0, 0.02, (len(table), len(mz)))
    for spectrum, row in zip(X, table.to_dict("records"), strict=True):
        peaks = change(row, USUAL_PEAKS | ({MARKER_MZ: 1.0} if row["class"] == "R" else {}))
        centres = np.array(list(peaks)) * (1 + weekly_error[row["date"]] + rng.normal(0, 1e-4))
        heights = np.array(list(peaks.values())) * rng.lognormal(0, 0.2, len(peaks)) * rng.lognormal(0, 0.4)
        spectrum += heights @ np.exp(-0.5 * ((mz / centres[:, None] - 1) / 8e-4) ** 2)
    facts = table.drop(columns="class").to_dict("series")
    return Cohort.from_arrays(X, table["class"], recipe=RECIPE, species="Escherichia coli", drug="x", **facts)
