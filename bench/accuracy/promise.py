"""Does --max-error keep its promise, and is it useful? A seeded simulation through the code that `calibrate` runs.

python -m bench promise [--draws 1000]

Each model is a population of states whose true label probabilities are known, so the true error of a threshold is
exact. A draw samples labelled rows from it, calibrates on them, and checks the result against the whole population.
That takes about 25 ms, so each row of the table takes half a minute of one core.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from ollaya.learning.calibration import calibrate
from ollaya.learning.metrics import Predictions
from ollaya.learning.thresholds import Evidence, RiskTarget

POPULATION = 10_000
PROMISE = RiskTarget(max_error=0.1, confidence=0.95)
ROWS = (50, 200, 500, 1000, 2000)


def _three_options(signal, scale=1.0, bias=0.0):
    truth = np.random.default_rng(1).normal(0, signal, (POPULATION, 3))
    return truth * scale + bias, softmax(truth, axis=1)


def _two_halves(surer, rest):
    """Right with one probability on the surer half and another on the rest. Within a half, sureness says nothing."""
    margins = np.linspace(4, 0.01, POPULATION) * np.resize([1, -1], POPULATION)
    right = np.repeat([surer, rest], POPULATION // 2)
    true = np.where(margins > 0, right, 1 - right)
    return np.column_stack([np.zeros(POPULATION), margins]), np.column_stack([1 - true, true])


MODELS = {
    "good": partial(_three_options, 4),
    "poor": partial(_three_options, 1.2),
    "overconfident": partial(_three_options, 2.5, scale=4, bias=np.array([2, 0, -1])),
    "just too often wrong": partial(_two_halves, 0.895, 0.895),  # any threshold at all breaks the promise
    "97% on its surer half": partial(_two_halves, 0.97, 0.55),
}


def independent(logits, labels):
    none = np.zeros(len(labels), bool)
    return Evidence(Predictions(softmax(logits, axis=1), labels), np.arange(len(labels)), none, none, ~none, none)


def simulate(model, rows, draws):
    """For each draw: whether the promise was broken, and the share of the population that is accepted."""
    logits, truth = map(np.asfortranarray, MODELS[model]())
    generator = np.random.default_rng(rows)
    broken, coverage = np.zeros(draws, bool), np.zeros(draws)
    for draw in range(draws):
        sample = generator.integers(POPULATION, size=rows)
        result = calibrate(
            logits[sample], independent(logits[sample], generator.multinomial(1, truth[sample]).argmax(axis=1)), PROMISE
        )
        if result.rule.threshold is None:
            continue
        stated = result.fit.apply(logits)
        accepted = np.flatnonzero(stated.max(axis=1) >= result.rule.threshold)
        broken[draw] = 1 - truth[accepted, stated[accepted].argmax(axis=1)].mean() > PROMISE.max_error
        coverage[draw] = len(accepted) / POPULATION
    return broken, coverage


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--processes", type=int)
    args = parser.parse_args()
    cases = list(product(MODELS, ROWS))
    print(f"{args.draws} draws each, promising {PROMISE}\n", flush=True)
    print("| Model | Rows | Promise broken | Median coverage | Draws with 40% coverage |\n|---|---|---|---|---|")
    # BLAS threads in each process would spin on the cores that the others need.
    with ProcessPoolExecutor(args.processes, initializer=threadpool_limits, initargs=[1]) as pool:
        results = pool.map(partial(simulate, draws=args.draws), *zip(*cases, strict=True))
        for (model, rows), (broken, coverage) in zip(cases, results, strict=True):
            figures = f"{broken.mean():.1%} | {np.median(coverage):.0%} | {(coverage >= 0.4).mean():.1%}"
            print(f"| {model} | {rows} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
