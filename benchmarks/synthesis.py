"""The quality of the generators, against spectra of patients whom they have not seen.

All parts but `real` use simulated spectra. The seeds here played no part in designing the fast generators.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from common import REAL, kept, main, seeds, show
from lightgbm import LGBMClassifier

from maldiscope import Cohort, Recipe, Spectrum, read
from maldiscope.learning.metrics import auroc
from maldiscope.simulation import Hospital
from maldiscope.spectra import get_recipe
from maldiscope.spectra.recipes import CLIPPED
from maldiscope.spectra.steps import ScaleToUnit, SumBins, ZeroNoise
from maldiscope.synthesis import augment_species, pike, pike_table
from maldiscope.synthesis.generator import GENERATORS
from maldiscope.synthesis.partition import set_aside
from maldiscope.synthesis.tables import HELD_OUT, TRAINING

FIRST_SEED = 4_000
LOOK_ALIKES = ("Klebsiella pneumoniae", "Klebsiella variicola")
RECIPES = ("generation", "driams")
NARROW = Recipe("narrow", (*CLIPPED, ZeroNoise(1.0), SumBins(6_000, 6_768, 256), ScaleToUnit()))
HALVINGS, TRAINED_HALVINGS = 200, 3


def simulated(seed, recipe, weeks=52, isolates=2_200, species=LOOK_ALIKES):
    """About `isolates` of each species, and a mask of half of the patients. Each week has its calibration."""
    start, months = pd.Timestamp("2022-01-03"), weeks // 4 + 1
    share = 5 * weeks / len(pd.bdate_range(start, start + pd.DateOffset(months=months), inclusive="left"))
    hospital = Hospital(seed, str(start.date()), months, isolates / share / months, species, sites=("A",))
    cohort = hospital.cohort(recipe=recipe, where=f"date<{start + pd.Timedelta(weeks=weeks):%F}", jobs=1)
    return cohort, set_aside(cohort.facts["species"], cohort.groups(), 0.5, seed=0)


def fast_generators(cohort, seed=0):
    return {name: kind.fit(cohort, seed=seed, jobs=1) for name, kind in GENERATORS.items()}


def without_network(generator):
    """The same generator with Gaussian noise in place of its network, which shows what the network adds."""
    network = torch.nn.Module()
    network.draw = lambda labels: torch.randn(len(labels), generator.space.width)
    return replace(generator, network=network)


@kept
def one_quality(seed, recipe):
    cohort, held = simulated(seed, recipe)
    generators, rows = fast_generators(cohort.take(~held)), []
    classifiers = augment_species(cohort, generators, synthetic_only=True, repeats=3, jobs=1)
    generators["no network"] = without_network(generators["vae"])
    for species in LOOK_ALIKES:
        own = (cohort.facts["species"] == species).to_numpy()
        sets = {name: each.sample(species, 1_000, jobs=1) for name, each in generators.items()}
        for t in (8, 4):
            table = pike_table(sets, cohort.X[own & ~held], cohort.X[own & held], t, jobs=1)
            table[["cd", "nd"]] /= table.loc[HELD_OUT, ["cd", "nd"]]
            table = table[["mmd2", "cd", "nd", "copies"]].drop(HELD_OUT).reset_index()
            rows += table.assign(t=t, held=(own & held).sum()).astype({"copies": float}).to_dict("records")
    return {"pike": rows, "detection": {score.training: score.value.value for score in classifiers.scores}}


def quality(options):
    runs = {
        (seed, recipe): one_quality(seed, recipe)
        for seed in seeds(options, FIRST_SEED, 2)
        for recipe in RECIPES
    }
    rows = pd.DataFrame(
        [row | {"recipe": recipe} for (_, recipe), run in runs.items() for row in run["pike"]]
    )
    table = rows.groupby(["recipe", "source"], sort=False).agg(
        largest_mmd2=("mmd2", "max"),
        least_cd=("cd", "min"),
        largest_cd=("cd", "max"),
        least_nd=("nd", "min"),
        largest_nd=("nd", "max"),
        copies=("copies", "max"),
        fewest_held_out=("held", "min"),
    )
    show(
        "Simulated, over hospitals, species and t: CD and ND are ratios to held-out spectra's",
        table.reset_index(),
        5,
    )
    rates = [{"seed": seed, "recipe": recipe, **run["detection"]} for (seed, recipe), run in runs.items()]
    show("Simulated: mean detection rate (%) of a species classifier, by what it was trained on", rates, 2)


@kept
def one_detector(seed):
    cohort, held = simulated(seed, "driams", weeks=1)
    rows = []
    for name, generator in fast_generators(cohort.take(~held)).items():
        for species in LOOK_ALIKES:
            real = cohort.take(held & (cohort.facts["species"] == species))
            X = np.concatenate([real.X, generator.sample(species, len(real), jobs=1)])
            y, groups = np.repeat([0, 1], len(real)), np.append(real.groups(), -1 - np.arange(len(real)))
            test = set_aside(y, groups, 0.25, seed)
            fitted = LGBMClassifier(n_jobs=1, verbose=-1).fit(X[~test], y[~test])
            rows.append({"generator": name, "AUROC": auroc(y[test], fitted.predict_proba(X[test])[:, 1])})
    return rows


def detector(options):
    """LightGBM with its default settings, tested on a quarter of the patients."""
    rows = pd.DataFrame([row for seed in seeds(options, FIRST_SEED, 1) for row in one_detector(seed)])
    table = rows.groupby("generator", sort=False)["AUROC"].agg(["mean", "min", "max"])
    show("Simulated, one calibration: real against synthetic", table.reset_index())


def real_cohort(name, recipe):
    if name == "replicates":
        arrays, types = np.load(REAL / name / "spectra.npz"), pd.read_csv(REAL / name / "type.csv")
        good = arrays["intensity"].any(axis=1)  # one spectrum is all zero
        X = [
            recipe(Spectrum(*pair))
            for pair in zip(arrays["mz"][good], arrays["intensity"][good], strict=True)
        ]
        return Cohort.from_arrays(X, recipe=recipe, species=name, patient=types["Isolate"][good])
    spectra = [(folder.name, each) for folder in sorted((REAL / name).iterdir()) for each in read(folder)]
    names, spots = (
        [species for species, _ in spectra],
        [f"{species} {each.spot}" for species, each in spectra],
    )
    return Cohort.from_arrays(
        [recipe(each) for _, each in spectra], recipe=recipe, species=names, patient=spots
    )


@kept
def halvings(name, recipe):
    cohort, rows = real_cohort(name, get_recipe(recipe)), []
    names = cohort.facts["species"].to_numpy()
    for split in range(HALVINGS):
        held = set_aside(names, cohort.groups(), 0.5, split)
        generators = fast_generators(cohort.take(~held), split) if split < TRAINED_HALVINGS else {}
        for species in np.unique(names):
            sets = {
                model: each.sample(species, 256, seed=split, jobs=1) for model, each in generators.items()
            }
            table = pike_table(sets, *(cohort.X[half & (names == species)] for half in (~held, held)), jobs=1)
            table.loc[HELD_OUT, "mmd2"] = table.loc[TRAINING, "mmd2"]
            rows += (
                table.drop(TRAINING)[["mmd2", "cd", "nd"]]
                .assign(species=species)
                .reset_index()
                .to_dict("records")
            )
    return rows


def real(options):
    """Each generator's median over three halvings by isolate or spot, beside the real halves' range over 200."""
    for recipe in RECIPES:
        rows = pd.DataFrame(
            [row for name in ("replicates", "four-species") for row in halvings(name, recipe)]
        )
        figures = rows.melt(["species", "source"], var_name="figure").set_index(["species", "figure"])
        reach = figures[figures["source"] == HELD_OUT].groupby(level=[0, 1])["value"].agg(["min", "max"])
        drawn = figures[figures["source"] != HELD_OUT].join(reach)
        medians = drawn.pivot_table("value", ["species", "figure"], "source", "median")
        show(f"Real spectra, {recipe}", reach.join(medians).reset_index(), 4)
        print(
            f"\nSingle halvings inside the range: {drawn['value'].between(drawn['min'], drawn['max']).mean():.0%}"
        )


@kept
def one_paper_network(model):
    names = ("Escherichia coli", "Staphylococcus aureus")
    cohort, held = simulated(FIRST_SEED, NARROW, isolates=600, species=names)
    latent = 32 if model == "diffusion" else None
    generator = GENERATORS[model].fit(cohort.take(~held), network="paper", latent=latent, jobs=1)
    training, own = generator.training, [(cohort.facts["species"] == name).to_numpy() for name in names]
    means, figures = np.array([cohort.X[held & rows].mean(axis=0) for rows in own]), []
    for label, (name, rows) in enumerate(zip(names, own, strict=True)):
        X = generator.sample(name, 64, jobs=1)
        table = pike_table(X, cohort.X[rows & ~held], cohort.X[rows & held], jobs=1)
        figures.append(
            {
                "right species": (pike(X, means).argmax(axis=1) == label).mean(),
                "MMD²": table.loc["synthetic", "mmd2"],
                "CD ratio": table.loc["synthetic", "cd"] / table.loc[HELD_OUT, "cd"],
            }
        )
    return {
        "network": model,
        "spectra": sum(generator.conditions.counts),
        "parameters": generator.parameters,
        "epochs": training.epochs,
        "kept": training.best_epoch,
        "first validation loss": training.validation_losses[0],
        "best": min(training.validation_losses),
        **pd.DataFrame(figures).mean(),
    }


def paper(options):
    """The paper's networks and training settings on 256 bins, the U-Net with a quarter of its channels."""
    show("Simulated: the paper's networks, trained to the end", map(one_paper_network, GENERATORS), 4)


if __name__ == "__main__":
    main(__doc__, quality, detector, real, paper)
