import pytest

from maldiscope import Recipe
from maldiscope.simulation import Hospital
from maldiscope.spectra.recipes import CORRECTED
from maldiscope.spectra.steps import SumBins
from maldiscope.synthesis.partition import set_aside


@pytest.fixture(scope="session")
def deep():
    pytest.importorskip("torch")


@pytest.fixture(scope="session")
def cohort():
    """Three species at two sites, on a twelfth of the `driams` bins."""
    recipe = Recipe("narrow", (*CORRECTED, SumBins(5_000, 6_500, 500)))
    return Hospital(seed=2, months=2, isolates_per_month=110).cohort(recipe=recipe, jobs=1)


@pytest.fixture(scope="session")
def held(cohort):
    return set_aside(cohort.facts["species"], cohort.groups(), 0.4, seed=0)


@pytest.fixture(scope="session")
def generator(deep, cohort, held):
    from maldiscope.synthesis import VAE

    return VAE.fit(cohort.take(~held), jobs=1)
