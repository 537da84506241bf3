"""The check for unfamiliar states: a Mahalanobis distance (Lee et al., 2018), and the share of known n-grams.

The covariance is that of probabilistic PCA, so it takes little time to apply and holds no row.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ollaya.learning.groups import Groups, first_of_each
from ollaya.learning.pca import principal_components
from ollaya.schema.arrays import Flags, Floats, Ints, Singles
from ollaya.schema.heads import Head, Novelty
from ollaya.schema.scorer import Quantized, novelty_inputs

COMPONENTS = 128
SHRINKAGE = 0.1  # towards the mean variance
TOO_FAR, TOO_UNKNOWN, FITS_NO_LABEL = 0.025, 0.005, 0.035  # the shares of held-out rows that each part turns away
FOLDS = 5
SAMPLE = 3000
_BLOCK = 4096


@dataclass(frozen=True, slots=True)
class Gaussian:
    centre: Singles
    axes: Singles  # the distance is |x - centre|² - |axes (x - centre)|², in units of the least variance

    @classmethod
    def fit(cls, inputs: Singles) -> Gaussian:
        offsets = inputs - (centre := inputs.mean(axis=0))
        components, variances = principal_components(offsets, COMPONENTS)
        width, total = inputs.shape[1], float(np.square(offsets).sum()) / len(offsets)
        shrinkage = SHRINKAGE * total / width + 1e-12
        least = max(total - float(variances.sum()), 0) / (width - len(variances)) + shrinkage
        return cls(centre, components * np.sqrt(np.maximum(1 - least / (variances + shrinkage), 0))[:, None])

    def distances(self, inputs: Singles) -> Singles:
        offsets = inputs - self.centre
        return np.asarray(np.square(offsets).sum(axis=1) - np.square(offsets @ self.axes.T).sum(axis=1))


@dataclass(frozen=True, slots=True)
class Detector:
    limits: Novelty
    centre: Singles
    axes: Quantized
    distances: Floats  # [states], had each one's group been left out, like the next
    familiar: Flags

    def outlier_rule(self, head: Head, states: Ints, scores: Singles) -> tuple[Head, Flags]:
        """The head with its rule, and which rows pass every check.

        A state on the rows' subject that fits none of a choice's labels is a little far and has a lowish top score.
        Their sum, each in its standard deviations, lets half as many by as the distance alone.
        """
        if head.type != "choice" or len(head.labels) < 3:
            return head, self.familiar[states]
        distances, top = self.distances[states], scores.max(axis=1)
        weight = float(distances.std() / max(top.std(), 1e-6))
        limit = float(np.quantile(margins := distances - weight * top, 1 - FITS_NO_LABEL))
        return head._replace(outlier=[weight, limit]), self.familiar[states] & (margins <= limit)


def fit_detector(
    features: Singles, groups: Groups, known: Floats, lettered: Flags, usual: Flags, tuned: Flags
) -> Detector:
    """`known` is each state's share of n-grams that the other groups have, and `lettered` whether it has a letter.

    The `usual` states are those that others must be like. Those that the base was `tuned` on set no limit.
    """
    (states,), copies = np.nonzero(usual), groups.copies * (usual & ~tuned)
    sample = states[first_of_each(groups.of_state[states])[:SAMPLE]]
    inputs, folds = novelty_inputs(features[sample]), groups.of_state % FOLDS
    whole, distances = Gaussian.fit(inputs), np.empty(len(known))
    for fold in np.unique(folds):
        others = inputs[folds[sample] != fold]
        gaussian, (states,) = Gaussian.fit(others) if len(others) else whole, np.nonzero(folds == fold)
        for part in np.array_split(states, -(-len(states) // _BLOCK)):
            distances[part] = gaussian.distances(novelty_inputs(features[part]))
    farthest = float(np.quantile(np.repeat(distances, copies), 1 - TOO_FAR))
    fewest = max(float(np.quantile(np.repeat(known, copies), TOO_UNKNOWN)), 1e-6)
    letters = bool(lettered[usual].mean() > 1 - TOO_FAR)
    familiar = (distances <= farthest) & (known >= fewest) & (lettered | (not letters))
    return Detector(
        Novelty(len(whole.axes), farthest, fewest, letters), whole.centre, Quantized.of(whole.axes), distances, familiar
    )
