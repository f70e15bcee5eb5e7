import zipfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

torch = pytest.importorskip("torch")

from maldiscope import Cohort, read  # noqa: E402
from maldiscope.errors import InputError, NotEnoughDataError, RecipeError, StoreError  # noqa: E402
from maldiscope.files import Archive, unpack_arrays  # noqa: E402
from maldiscope.learning.training import DivergedError  # noqa: E402
from maldiscope.spectra import get_recipe  # noqa: E402
from maldiscope.synthesis import GAN, VAE, Diffusion, Generator, pike_table  # noqa: E402
from maldiscope.synthesis.lessons import lessons  # noqa: E402
from maldiscope.synthesis.partition import set_aside  # noqa: E402
from maldiscope.synthesis.settings import Settings  # noqa: E402
from maldiscope.synthesis.spaces import Bins, Labelled  # noqa: E402
from maldiscope.synthesis.tables import HELD_OUT  # noqa: E402

COLI = "Escherichia coli"


def table(rows=60, columns=12, **facts):
    """A plain matrix with negative values, whose first column is 5 higher in resistant rows."""
    rng, resistant = np.random.default_rng(0), np.arange(rows) % 3 == 0
    X = rng.normal(size=(rows, columns))
    X[:, 0] += 5 * resistant
    return Cohort.from_arrays(X, resistant, **{"species": COLI, **facts})


@pytest.mark.parametrize("kind", [VAE, GAN, Diffusion])
def test_fast_generators_match_held_out_spectra(kind, cohort, held):
    own = (cohort.facts["species"] == COLI).to_numpy()
    X = kind.fit(cohort.take(own & ~held), jobs=1).sample("E. coli", 500, jobs=1)
    found = pike_table(X, cohort.X[own & ~held], cohort.X[own & held])
    assert X.dtype == np.float32 and X.min() >= 0
    assert X.sum(axis=1).mean() == pytest.approx(cohort.X[own].sum(axis=1).mean(), rel=0.03)
    assert found.loc["synthetic", "mmd2"] < found.loc[HELD_OUT, "mmd2_training"] + 0.001
    for name in ("cd", "nd"):
        assert found.loc["synthetic", name] == pytest.approx(found.loc[HELD_OUT, name], rel=0.2)


@pytest.mark.parametrize("network", ["fast", "paper"])
@pytest.mark.parametrize("kind", [VAE, GAN, Diffusion])
def test_a_saved_generator_gives_the_same_spectra(kind, network, tmp_path):
    state = torch.get_rng_state()
    fitted = kind.fit(table(), network=network, latent=16, epochs=2, jobs=1)
    loaded = Generator.load(fitted.save(tmp_path / "model"))
    X = fitted.sample(COLI, 3, result="R", seed=4, jobs=1)
    assert type(loaded) is kind and X.shape == (3, 12)
    assert_array_equal(loaded.sample(COLI, 3, result="R", seed=4, jobs=1), X)
    assert torch.equal(state, torch.get_rng_state())


def test_the_seeds_decide_everything_and_the_cores_nothing(generator):
    first, again, other = (VAE.fit(table(), epochs=2, seed=seed, jobs=1).sample(n=5) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    X = generator.sample(COLI, 4, jobs=1)
    np.testing.assert_allclose(generator.sample(COLI, 4, jobs=2), X, atol=1e-3 * X.max())
    assert not np.allclose(generator.sample(COLI, 4, seed=1), X, atol=1e-3 * X.max())


def test_conditions_are_followed_and_open_ones_mixed_as_in_training():
    generator = VAE.fit(table(120, site=np.repeat(["A", "B"], 60)), by="species,result,site", epochs=2)
    assert generator.sample(n=200, result="R", site="b")[:, 0].mean() == pytest.approx(5, abs=0.6)
    assert generator.sample(n=200, result="S")[:, 0].mean() == pytest.approx(0, abs=0.4)
    assert generator.sample(n=200, result="S").min() < -1
    blocks = [(facts["result"], len(X)) for facts, X in generator.stream(COLI, 30, site="A")]
    assert blocks == [("R", 10), ("S", 20)]


def test_one_patients_own_peak_is_neither_replayed_nor_stored(cohort, tmp_path):
    coli = cohort.where(f"species={COLI}")
    quiet = int(np.convolve(coli.X.max(axis=0), np.ones(9), "valid").argmin()) + 4
    X, height = coli.X.copy(), coli.X.max() / 4
    X[0, quiet - 1 : quiet + 2] += height
    generator = VAE.fit(replace(coli, X=X), jobs=1)
    assert generator.sample(n=1_000, jobs=1)[:, quiet].max() < height / 2

    with zipfile.ZipFile(generator.save(tmp_path / "model")) as archive:
        assert set(archive.namelist()) == {"manifest.json", "network.safetensors", "space.npz", "hashes.npz"}
        assert not any(name.encode() in archive.read("manifest.json") for name in coli.facts["sample"])
        assert all(len(X) not in array.shape for array in unpack_arrays(archive.read("space.npz")).values())


def test_unknown_and_rare_species_are_left_out_aloud():
    species = [COLI] * 50 + ["Rare bug"] * 3 + [None] * 7
    cohort = table()
    generator = VAE.fit(replace(cohort, facts=cohort.facts.assign(species=species)), by="species", epochs=1)
    notes = " ".join(generator.training.notes)
    assert generator.species == [COLI]
    assert "7 spectra are left out" in notes and "Rare bug (3)" in notes


def test_validation_is_by_patient_and_a_gan_weighs_its_classes():
    labels, groups = np.repeat([0, 1], [160, 40]), np.arange(200) // 4
    spectra = Labelled(groups[:, None].astype("f4"), labels, groups)
    rows, held = lessons(Bins(1, 2, 0, 49), spectra, None, Settings.of("gan"), [])
    assert not set(rows.arrays[0].ravel()) & set(held.arrays[0].ravel())
    assert np.bincount(held.arrays[1]).tolist() == [16, 4]
    assert np.bincount(rows.arrays[1], rows.weights) == pytest.approx([0.9, 0.9])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda g: g.sample("Proteus mirabilis"), InputError, "not learnt the species .* Escherichia coli"),
        (lambda g: g.sample(COLI, result="R"), InputError, "--by species,result"),
        (lambda g: g.sample(COLI, 0), InputError, "Cannot make 0"),
        (lambda g: g.has_seen(table()), RecipeError, "makes narrow features"),
        (lambda g: VAE.fit(table(), validation=table(columns=9)), RecipeError, "one recipe"),
        (lambda g: VAE.fit(table(5)), NotEnoughDataError, "fewer than 6"),
        (lambda g: VAE.fit(table(), by="patient"), InputError, "cannot be conditioned on patient"),
        (lambda g: VAE.fit(table(), epoch=3), InputError, "no setting 'epoch'"),
        (lambda g: VAE.fit(table(), layers="cnn"), InputError, "has mlp layers"),
        (lambda g: VAE.fit(replace(table(), X=np.zeros((60, 12)))), InputError, "flat"),
        (lambda g: VAE.fit(table(), network="paper", learning_rate=1e20), DivergedError, "diverged"),
    ],
)
def test_what_cannot_work_is_a_clear_error(generator, call, error, message):
    with pytest.raises(error, match=message):
        call(generator)


def test_a_damaged_generator_gives_an_error_and_no_nans(generator, tmp_path):
    broken = Generator.load(generator.save(tmp_path / "model"))
    next(broken.network.decoder.parameters()).data.fill_(np.nan)
    with pytest.raises(DivergedError, match="not finite"):
        broken.sample(COLI)
    archive = Archive.read(tmp_path / "model", "generator")
    replace(archive, payloads={}).write(tmp_path / "model")
    with pytest.raises(StoreError, match="damaged"):
        Generator.load(tmp_path / "model")


def test_real_spectra_of_four_spots_give_a_spread_like_other_spots(data):
    recipe, spectra = get_recipe("generation"), list(read(data / "four-species" / "species2"))
    spots = [each.path.replace("\\", "/").split("species2/")[1].split("/")[0] for each in spectra]
    cohort = Cohort.from_arrays([recipe(each) for each in spectra], recipe=recipe, patient=spots)
    halves = [set_aside(np.zeros(24), cohort.groups(), 0.5, seed) for seed in range(40)]
    real = [pike_table({}, cohort.X[~half], cohort.X[half]).loc[HELD_OUT] for half in halves]
    X = VAE.fit(cohort.take(~halves[1]), jobs=1).sample(n=256, jobs=1)
    found = pike_table(X, cohort.X[~halves[1]], cohort.X[halves[1]]).loc["synthetic"]
    assert (X.min(axis=1) == 0).all() and (X.max(axis=1) == 1).all()
    for name, real_name in (("mmd2", "mmd2_training"), ("cd", "cd"), ("nd", "nd")):
        assert min(row[real_name] for row in real) < found[name] < max(row[real_name] for row in real)
