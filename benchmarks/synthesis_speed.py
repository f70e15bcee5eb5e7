"""The speed of PIKE's tables and of the generators, each beside its baseline in the same run.

    python benchmarks/synthesis_speed.py pike
    python benchmarks/synthesis_speed.py generators

The paper's networks would run for hours, so a stated sample of their work is timed and extrapolated.
"""

import argparse
import time
import tracemalloc

import numpy as np
from synthesis import LOOK_ALIKES, simulated

from maldiscope.synthesis import pike_table
from maldiscope.synthesis.generator import GENERATORS
from maldiscope.synthesis.networks import build
from maldiscope.synthesis.networks.diffusion import PAPER_STEPS
from maldiscope.synthesis.settings import Settings

PAPER_EPOCHS = {"vae": 50, "gan": 48}  # after which the paper's own runs stopped: its Table 3


def timed(work, *arguments, **options):
    started = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - started, result


def pike():
    real, synthetic = np.random.default_rng(0).random((2, 20_000, 6_000), np.float32)  # values cost nothing
    product = timed(np.matmul, synthetic, real.T)[0]
    print(f"One float32 product of 20,000 by 20,000: {product:.1f} s")
    for t in (8, 4):
        tracemalloc.start()
        seconds = timed(pike_table, synthetic, real, t=t)[0]
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"Tables at t = {t}: {seconds:.1f} s, {seconds / product:.2f} of the product, {peak_mb:.0f} MB")


def generators():
    import torch

    cohort, held = simulated("generation")
    cohort = cohort.take(~held)
    GENERATORS["vae"].fit(cohort.take(np.arange(40)), epochs=1).sample()  # imports and compiles
    for model, epochs in PAPER_EPOCHS.items():
        seconds, fast = timed(GENERATORS[model].fit, cohort)
        sample = cohort.take(np.arange(570))
        paper = GENERATORS[model].fit(sample, network="paper", epochs=2).training
        paper_rate, fast_rate = (
            len(sample) * 2 / paper.network_seconds,
            len(cohort) * fast.training.epochs / seconds,
        )
        whole = len(cohort) * epochs / paper_rate
        print(
            f"Fast {model}, {len(cohort):,} simulated spectra: {seconds:.1f} s in all, {fast.training.epochs} epochs"
        )
        print(f"  {fast_rate:,.0f} spectra/s; the paper's {paper_rate:,.0f}: {fast_rate / paper_rate:.0f}x")
        print(f"  The paper's, extrapolated to {epochs} epochs: {whole:,.0f} s: {whole / seconds:.0f}x")

    seconds, fast = timed(GENERATORS["diffusion"].fit, cohort)
    each = timed(fast.sample, LOOK_ALIKES[0], 2_000)[0] / 2_000
    network, labels = build(Settings.of("diffusion", "paper"), 6_000, 2), torch.zeros(16, dtype=torch.long)
    with torch.no_grad():
        steps = [timed(network, torch.randn(16, 6_000), labels, labels)[0] for _ in range(20)]
    paper_each = np.median(steps) * PAPER_STEPS / 16
    print(f"Fast diffusion: trained in {seconds:.1f} s, {1_000 * each:.2f} ms a spectrum")
    print(f"  The paper's, from 20 of its steps on 16 spectra: {paper_each:.1f} s: {paper_each / each:,.0f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("pike", "generators"))
    {"pike": pike, "generators": generators}[parser.parse_args().part]()
