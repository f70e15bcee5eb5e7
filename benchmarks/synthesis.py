"""The quality of the generators. Each part prints what docs/synthesis.md reports.

    python benchmarks/synthesis.py tables   FOLDER --recipe driams --weeks 1    # trains into FOLDER
    python benchmarks/synthesis.py detector FOLDER --recipe driams --weeks 1
    python benchmarks/synthesis.py species  FOLDER --recipe driams --weeks 1 --seed 0
    python benchmarks/synthesis.py real ../shared/data --recipe driams
    python benchmarks/synthesis.py paper FOLDER --models vae

Generators and checkpoints are kept in FOLDER, so a part that is stopped goes on where it was.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from maldiscope import Cohort, Recipe, Spectrum, read
from maldiscope.learning.metrics import auroc
from maldiscope.simulation import Hospital
from maldiscope.spectra import get_recipe
from maldiscope.spectra.recipes import CLIPPED
from maldiscope.spectra.steps import ScaleToUnit, SumBins, ZeroNoise
from maldiscope.synthesis import Generator, augment_species, pike, pike_table
from maldiscope.synthesis.generator import GENERATORS
from maldiscope.synthesis.partition import set_aside
from maldiscope.synthesis.tables import HELD_OUT, TRAINING

LOOK_ALIKES = ("Klebsiella pneumoniae", "Klebsiella variicola")
NARROW = Recipe("narrow", (*CLIPPED, ZeroNoise(1.0), SumBins(6_000, 6_768, 256), ScaleToUnit()))


def simulated(recipe, weeks=52, isolates=2_200, species=LOOK_ALIKES, jobs=None, hospital=11):
    """A cohort with about `isolates` of each species, and a mask of half of its patients."""
    months = weeks // 4 + 1
    start = pd.Timestamp("2022-01-03")
    share = 5 * weeks / len(pd.bdate_range(start, start + pd.DateOffset(months=months), inclusive="left"))
    hospital = Hospital(hospital, str(start.date()), months, isolates / share / months, species, sites=("A",))
    cohort = hospital.cohort(recipe=recipe, where=f"date<{start + pd.Timedelta(weeks=weeks):%F}", jobs=jobs)
    return cohort, set_aside(cohort.facts["species"], cohort.groups(), 0.5, seed=0)


def trained(args, cohort, held, **settings):
    """Each generator, read from the folder or trained into it."""
    for model in args.models:
        path = (
            args.folder
            / f"{settings.get('network', 'fast')}-{model}-{cohort.recipe.name}-{args.weeks}-{args.hospital}"
        )
        if not path.exists():
            options = {"jobs": args.jobs, "checkpoint": path.with_suffix(".checkpoint"), **settings}
            GENERATORS[model].fit(cohort.take(~held), **options).save(path)
            options["checkpoint"].unlink()
        yield model, Generator.load(path)


def tables(args):
    cohort, held = simulated(args.recipe, args.weeks, jobs=args.jobs, hospital=args.hospital)
    generators, rows = dict(trained(args, cohort, held)), []
    # The same generator with Gaussian noise in place of its network shows what the network adds.
    first = generators[args.models[0]]
    generators["no network"] = replace(first, network=gaussian_network(first.space.width))
    for species in LOOK_ALIKES:
        own = (cohort.facts["species"] == species).to_numpy()
        sets = {name: each.sample(species, 1_000, jobs=args.jobs) for name, each in generators.items()}
        for t in (8, 4):
            table = pike_table(sets, cohort.X[own & ~held], cohort.X[own & held], t)
            ratios = table[["cd", "nd"]] / table.loc[HELD_OUT, ["cd", "nd"]]
            rows.append(table[["spectra", "mmd2", "copies"]].join(ratios).assign(species=species, t=t))
    print("Simulated. CD and ND are ratios to those of held-out real spectra.")
    print(pd.concat(rows).to_string(float_format="%.5f"))


def gaussian_network(width):
    import torch

    network = torch.nn.Module()
    network.draw = lambda labels: torch.randn(len(labels), width)
    return network


def detector(args):
    """LightGBM with its default settings, tested on a quarter of the patients."""
    from lightgbm import LGBMClassifier

    cohort, held = simulated(args.recipe, args.weeks, jobs=args.jobs, hospital=args.hospital)
    for model, generator in trained(args, cohort, held):
        for species in LOOK_ALIKES:
            real = cohort.take(held & (cohort.facts["species"] == species))
            X = np.concatenate([real.X, generator.sample(species, len(real), jobs=args.jobs)])
            y, groups = np.repeat([0, 1], len(real)), np.append(real.groups(), -1 - np.arange(len(real)))
            test = set_aside(y, groups, 0.25, args.seed)
            fitted = LGBMClassifier(n_jobs=args.jobs, verbose=-1).fit(X[~test], y[~test])
            found = auroc(y[test], fitted.predict_proba(X[test])[:, 1])
            print(f"Simulated, {model}, {species}: AUROC {found:.3f}", flush=True)


def species(args):
    cohort, held = simulated(args.recipe, args.weeks, jobs=args.jobs, hospital=args.hospital)
    generators = dict(trained(args, cohort, held))
    found = augment_species(
        cohort, generators, synthetic_only=True, repeats=1, seed=args.seed, jobs=args.jobs
    )
    print("Simulated.", found.table().to_string(index=False), sep="\n")


def real_cohorts(folder, recipe):
    arrays, types = np.load(folder / "replicates/spectra.npz"), pd.read_csv(folder / "replicates/type.csv")
    kept = arrays["intensity"].any(axis=1)  # one spectrum is all zero
    X = [recipe(Spectrum(*pair)) for pair in zip(arrays["mz"][kept], arrays["intensity"][kept], strict=True)]
    yield Cohort.from_arrays(X, recipe=recipe, species="replicates", patient=types["Isolate"][kept])
    spectra = list(read(folder / "four-species"))
    names, spots = zip(*(each.path.split("four-species")[1].split("/")[1:3] for each in spectra), strict=True)
    facts = pd.DataFrame({"species": names, "patient": np.char.add(names, spots)})
    yield Cohort(np.array([recipe(each) for each in spectra]), facts, recipe)


def real(args):
    """Each figure's median over three halvings, beside the range of real spectra over 200."""
    measures, rows = ["mmd2", "cd", "nd"], []
    for cohort in real_cohorts(args.folder, get_recipe(args.recipe)):
        names = cohort.facts["species"].to_numpy()
        for split in range(200):
            held = set_aside(names, cohort.groups(), 0.5, split)
            options = {"seed": split, "jobs": args.jobs}
            models = args.models if split < 3 else ()
            generators = {model: GENERATORS[model].fit(cohort.take(~held), **options) for model in models}
            for name in np.unique(names):
                sets = {model: each.sample(name, 256, **options) for model, each in generators.items()}
                table = pike_table(sets, cohort.X[~held & (names == name)], cohort.X[held & (names == name)])
                table.loc[HELD_OUT, "mmd2"] = table.loc[TRAINING, "mmd2"]
                rows.append(table.drop(TRAINING)[measures].assign(name=name).reset_index())
    figures = pd.concat(rows).melt(["name", "source"]).set_index(["name", "variable"])
    reach = figures[figures["source"] == HELD_OUT].groupby(level=[0, 1])["value"].agg(["min", "max"])
    drawn = figures[figures["source"] != HELD_OUT].join(reach)
    medians = drawn.pivot_table("value", ["name", "variable"], "source", "median")
    print(reach.join(medians).to_string(float_format="%.4f"))
    print(
        "Single halvings inside the range:",
        f"{drawn['value'].between(drawn['min'], drawn['max']).mean():.0%}",
    )


def paper(args):
    """The paper's networks and training settings on 256 bins, the U-Net with a quarter of its channels."""
    names = ("Escherichia coli", "Staphylococcus aureus")
    cohort, held = simulated(NARROW, args.weeks, 600, names, args.jobs, args.hospital)
    means = [cohort.X[held & (cohort.facts["species"] == name)].mean(axis=0) for name in names]
    for model in args.models:
        one = argparse.Namespace(**vars(args) | {"models": [model]})
        ((_, generator),) = trained(
            one, cohort, held, network="paper", latent=32 if model == "diffusion" else None
        )
        training = generator.training
        print(
            f"Simulated, {model}: {sum(generator.conditions.counts)} spectra, {generator.parameters:,} parameters"
        )
        print(f"Epoch {training.best_epoch} of {training.epochs} kept, {training.network_seconds:.0f} s")
        print(f"Validation loss {training.validation_losses[0]:.4f} to {min(training.validation_losses):.4f}")
        for label, name in enumerate(names):
            own, X = (cohort.facts["species"] == name).to_numpy(), generator.sample(name, 64, jobs=args.jobs)
            table = pike_table(X, cohort.X[own & ~held], cohort.X[own & held])
            right = (pike(X, np.array(means)).argmax(axis=1) == label).mean()
            print(f"{name}: {right:.0%} are nearer to its mean than to the other species'")
            print(table[["pike_all", "mmd2", "cd", "nd"]].to_string(float_format="%.4f"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, detector, species, real, paper)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--recipe", default="generation")
    parser.add_argument("--weeks", type=int, default=52, help="each week has its own calibration")
    parser.add_argument("--hospital", type=int, default=11, help="the seed of the simulated bacteria")
    parser.add_argument("--models", nargs="+", choices=GENERATORS, default=list(GENERATORS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
