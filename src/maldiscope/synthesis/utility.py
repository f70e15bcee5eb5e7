"""The result of asking whether synthetic spectra help a classifier more than class weights do."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from maldiscope.learning.metrics import Estimate

REAL, WEIGHTED = "real", "real, class weights"


@dataclass(frozen=True)
class Score:
    """How a classifier trained on one kind of data did on one set of real spectra.

    `gain` is over class weights on the same patients; None for the rows that use real spectra only.
    """

    test: str
    training: str
    spectra: int
    value: Estimate
    gain: Estimate | None = None
    accuracy: float | None = None

    @property
    def helped(self) -> bool | None:
        """Whether the whole interval of the gain is above 0."""
        return None if self.gain is None else self.gain.low > 0


@dataclass(frozen=True, eq=False)
class Utility:
    """An experiment with synthetic spectra.

    Attributes:
        measure: what `Score.value` is: the mean over species of the detection rate in %, or the AUROC.
        counts: a row a class: its real training spectra, and the synthetic ones from each generator.
        confusions: by test and training, real species (rows) against those named, as the mean of the repeats.
    """

    experiment: str
    measure: str
    decimals: int
    scores: list[Score]
    counts: pd.DataFrame
    caveats: tuple[str, ...]
    notes: tuple[str, ...]
    confusions: dict[tuple[str, str], pd.DataFrame] = field(default_factory=dict)

    @property
    def verdicts(self) -> list[str]:
        """For each generator and test, whether it helped, in a sentence."""
        sentences = []
        for score in self.scores:
            if (gain := score.gain) is not None:
                worse = "did not help, and did worse than" if gain.high < 0 else "did not help more than"
                sentences.append(
                    f"On '{score.test}', spectra from {score.training} "
                    f"{'helped more than' if score.helped else worse} class weights: the {self.measure} "
                    f"differs by {gain:+.{self.decimals}f}."
                )
        return sentences

    def table(self) -> pd.DataFrame:
        """The scores, for readers."""
        digits = f".{self.decimals}f"
        rows = [
            {
                "Test": score.test,
                "Spectra": score.spectra,
                "Trained on": score.training,
                self.measure[0].upper() + self.measure[1:]: format(score.value, digits),
                "Against class weights": score.gain and format(score.gain, f"+{digits}"),
                "Accuracy (%)": score.accuracy,
            }
            for score in self.scores
        ]
        return pd.DataFrame(rows).dropna(axis="columns", how="all")

    def detection_rates(self) -> pd.DataFrame:
        """For each test and training, the share in % of each species' spectra that were named rightly."""
        rates = {
            key: {name: 100 * row[name] / row.sum() for name, row in confusion.iterrows()}
            for key, confusion in self.confusions.items()
        }
        return pd.DataFrame.from_dict(rates, orient="index")

    def to_json(self) -> dict[str, Any]:
        """Everything, with each interval as a pair."""
        rows, rates = [], self.detection_rates()
        for score in self.scores:
            row, key = {**vars(score), "helped": score.helped}, (score.test, score.training)
            for name, estimate in (("value", score.value), ("gain", score.gain)):
                row |= {
                    name: estimate and estimate.value,
                    f"{name}_ci": estimate and [estimate.low, estimate.high],
                }
            if key in self.confusions:
                row["detection_rates"] = rates.loc[key].dropna().to_dict()
                row["confusion"] = self.confusions[key].to_dict("index")
            rows.append(row)
        stated = {
            name: getattr(self, name) for name in ("experiment", "measure", "verdicts", "caveats", "notes")
        }
        return {"rows": rows, "counts": self.counts.to_dict("index"), **stated}
