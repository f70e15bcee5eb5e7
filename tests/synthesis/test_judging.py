"""Evaluation and augmentation."""

from dataclasses import replace

import numpy as np
import pytest

from maldiscope import Cohort
from maldiscope.errors import InputError, NotEnoughDataError
from maldiscope.synthesis import VAE, Generator, augment_resistance, augment_species, evaluate
from maldiscope.synthesis.evaluation import NOT_PRIVACY, detection_auroc
from maldiscope.synthesis.partition import Partition
from maldiscope.synthesis.settings import Settings
from maldiscope.synthesis.utility import REAL, WEIGHTED

COLI = "Escherichia coli"


def test_the_detector_is_at_chance_on_real_spectra_and_sees_smoothed_ones(cohort, held):
    own = (cohort.facts["species"] == COLI).to_numpy()
    real, groups = cohort.X[own & held], cohort.groups()[own & held]
    first_of_patient = np.unique(cohort.groups()[own & ~held], return_index=True)[1]
    others = cohort.X[own & ~held][first_of_patient]
    chance = detection_auroc(real, groups, others, jobs=1)
    assert chance.low < 0.5 < chance.high
    assert detection_auroc(real, groups, (others + others.mean(axis=0)) / 2, jobs=1).value > 0.95


def test_evaluation_uses_unseen_patients_and_exposes_a_generator_that_replays(cohort, held, generator):
    class Replaying(Generator):
        def sample(self, species, n, **options):
            return cohort.take(~held).where(f"species={species}").X[:n]

    found = evaluate(cohort, {"good": generator, "bad": Replaying(**vars(generator))}, n=100, jobs=1)
    summary = found.summary.set_index("source")
    assert found.table.query("source == 'real, held out'")["spectra"].sum() == held.sum()
    assert summary.loc["bad", "copies"] == 300 and summary.loc["bad", "nd"] < 1e-5
    assert summary.loc["good", "copies"] <= 3 and summary.loc["good", "auroc"] < 0.8
    assert "300 spectra from bad are near copies of training spectra." in found.caveats
    assert NOT_PRIVACY in found.caveats and "Simulated" in found.caveats[0]


def test_what_cannot_be_judged_is_said(cohort, held, generator):
    options = {"n": 10, "detector": False, "jobs": 1}
    seen = evaluate(cohort.take(~held), generator, **options)
    assert seen.table["mmd2"].isna().all() and any("flatters" in each for each in seen.caveats)
    elsewhere = evaluate(cohort.take(held), generator, **options)
    assert elsewhere.table.query("source == 'fast VAE'")["copies"].isna().all()
    assert any("Copies are not counted" in each for each in elsewhere.notes)


def test_no_test_holds_a_patient_that_a_generator_or_the_classifier_has_seen(cohort, held, generator):
    split = Partition.of(cohort, {"g": generator}, "site=A and date<2022-02", ["date>=2022-02", "site=B"])
    groups = cohort.groups()
    for rows in split.tests.values():
        assert rows.any() and not set(groups[rows]) & set(groups[~held | split.train])
    assert sum("their patients were seen in training" in each for each in split.notes) == 2
    with pytest.raises(NotEnoughDataError, match="seen every patient"):
        augment_species(cohort.take(~held), generator)


def test_synthetic_spectra_teach_an_absent_species_which_class_weights_cannot(cohort, held, generator):
    local = cohort.take(held)
    train = f"site=A and species!={COLI}"
    found = augment_species(local, generator, top_up=120, train=train, test="site=B", repeats=1, jobs=1)
    rates = found.detection_rates().loc["site=B", COLI]
    assert found.counts.loc[COLI].tolist() == [0, 120] and (found.counts.sum(axis=1) == 120).all()
    assert rates[REAL] == rates[WEIGHTED] == 0 and rates["fast VAE"] > 95
    assert "helped more than class weights" in found.verdicts[0]
    assert found.confusions["site=B", REAL].to_numpy().sum() == len(local.where("site=B"))


def test_synthetic_only_is_only_as_good_as_the_generator(cohort, generator):
    conditions = generator.conditions
    swapped = replace(generator, conditions=replace(conditions, classes=conditions.classes[::-1]))
    found = augment_species(
        cohort, {"good": generator, "swapped": swapped}, synthetic_only=True, repeats=1, jobs=1
    )
    scores = {score.training: score for score in found.scores}
    assert found.counts["good"].equals(found.counts[REAL])
    assert scores["good"].value.value > 99 and scores["swapped"].value.value < 50
    assert "did not help more" in found.verdicts[0] and "did worse" in found.verdicts[1]


def test_a_top_up_that_adds_nothing_is_refused(cohort, generator):
    with pytest.raises(InputError, match="nothing to top up"):
        augment_species(cohort, generator, top_up=5)


def test_a_generator_for_resistance_never_sees_its_test_fold(deep, monkeypatch):
    rng, resistant, seen = np.random.default_rng(0), np.arange(150) % 4 == 0, []
    X = rng.normal(size=(150, 10)) + 3 * np.outer(resistant, np.eye(10)[0])
    cohort = Cohort.from_arrays(X, resistant, patient=np.arange(150) // 2)
    fit = VAE.fit
    monkeypatch.setattr(VAE, "fit", lambda part, **options: seen.append(part) or fit(part, **options))
    found = augment_resistance(cohort, {"vae": Settings.of("vae", epochs=1)}, jobs=1)
    unseen = [set(cohort.facts["patient"]) - set(part.facts["patient"]) for part in seen]
    assert sum(map(len, unseen)) == len(set().union(*unseen)) == 75
    assert all(score.value.value > 0.9 for score in found.scores)
    assert "did not help" in found.verdicts[0]
