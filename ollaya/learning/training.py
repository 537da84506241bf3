"""From a dataset to heads, and to what each head says of rows that it has not seen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ollaya.learning import link, tfidf
from ollaya.learning.dataset import Dataset, Examples
from ollaya.learning.early_exit import exit_threshold, typical_states, wants_logistic
from ollaya.learning.landmarks import CLUSTER, COMPONENTS, Landmarks
from ollaya.learning.metrics import Predictions
from ollaya.learning.novelty import Detector, fit_detector
from ollaya.learning.regression import LINEAR, Fitted, Regression
from ollaya.learning.ridge import Solution
from ollaya.learning.selection import SAMPLE, choose_shares, directions_of
from ollaya.learning.thresholds import Evidence
from ollaya.schema.arrays import Flags
from ollaya.schema.errors import refused
from ollaya.schema.heads import MAX_ARRAY_BYTES, Head, Heads, Keep
from ollaya.schema.scorer import Scorer, has_letters

MOST_LANDMARKS = 3072


@dataclass(frozen=True, slots=True)
class Trained:
    scorer: Scorer
    evidence: list[Evidence]  # for each of the dataset's examples, like the next
    exits: list[float]  # the share of the rows that exit early


def train(dataset: Dataset, weights: str, keep: Keep, poll: Callable[[], object] = lambda: None) -> Trained:
    """Overwrites the dataset's features. `weights` is the base's digest. `poll` is called often, and may raise."""
    features, groups = dataset.features, dataset.groups
    firsts = groups.representatives()
    shares = choose_shares(features[firsts[:SAMPLE]], firsts[:SAMPLE], dataset.examples)
    poll()
    most_landmarks, most_ngrams = _room(dataset)
    vocabulary = tfidf.Vocabulary.fit([dataset.texts[i] for i in firsts], most_ngrams)
    texts = dataset.texts[: len(groups.of_state)]
    known = vocabulary.known_shares(texts)
    tuned = np.zeros(len(texts), bool) if dataset.tuned is None else dataset.tuned
    detector = fit_detector(features, groups, known, np.array(list(map(has_letters, texts))), dataset.promised, tuned)
    typical, are_typical = typical_states(texts, known, max(len(each.question.labels) for each in dataset.examples))
    poll()
    centre = features[firsts[:10_000]].mean(axis=0)
    directions = directions_of(features, shares, centre)
    # A name is nobody's row, so it may have a component and landmarks of its own.
    names = np.repeat(np.concatenate([each.names_alone for each in dataset.examples]), 2 * CLUSTER)
    landmarks = Landmarks.fit(
        directions, np.concatenate([names, firsts]), min(most_landmarks, max(min(len(firsts), 1536), len(firsts) // 3))
    )
    regression = Regression(dataset, landmarks, vocabulary, poll)

    by_rows: dict[object, list[Examples]] = {}
    for each in dataset.examples:
        by_rows.setdefault(each.batch_key, []).append(each)
    found = {key: fitted for same in by_rows.values() for key, fitted in regression.fit(same).items()}
    fitted, questions, evidence, exits = [found[each.question.id] for each in dataset.examples], {}, [], []
    early_weights, logistic, has_room = [], False, 2 * len(vocabulary.keys) < most_ngrams
    for each, own in zip(dataset.examples, fitted, strict=True):
        apart = has_room and not each.teacher and wants_logistic(each)
        first = regression.fit_logistic(each) if apart else Solution(own.lexical, own.lexical_held_out)
        questions[each.question.id], held_out, share = _stages(dataset, each, own, first, detector, are_typical)
        logistic |= apart and share > 0
        early_weights.append(first.weights)
        evidence.append(held_out)
        exits.append(share)

    count, lexical = len(landmarks.root), any(head.blend or head.early for head in questions.values())
    on_kernel, on_features, constant = np.vsplit(np.hstack([each.dense for each in fitted]), [count, -1])
    arrays = {
        "centre": centre,
        "coefficients": landmarks.coefficients(on_kernel).T,
        "linear": LINEAR * on_features.T,
        "intercepts": constant[0],
        "vocabulary": vocabulary.keys,
        "idf": vocabulary.idf,
        "ngram_weights": np.hstack([each.lexical if lexical else each.lexical[:0] for each in fitted]),
        "early_weights": np.hstack([each if logistic else each[:0] for each in early_weights]),
        "novelty_centre": detector.centre,
    }
    arrays |= landmarks.points.named("landmark") | landmarks.components.named("component")
    heads = Heads(
        weights,
        width=len(centre),
        landmarks=count,
        shares=shares,
        questions=questions,
        pooled=True,
        format=2,
        components=len(landmarks.components.codes),
        vocabulary=len(vocabulary.keys),
        lexical=lexical,
        keep=keep,
        novelty=detector.limits,
        typical=typical,
        logistic=logistic,
    )
    return Trained(Scorer(heads, arrays | detector.axes.named("novelty")), evidence, exits)


def _stages(
    dataset: Dataset, examples: Examples, fitted: Fitted, ngrams: Solution, detector: Detector, typical: Flags
) -> tuple[Head, Evidence, float]:
    """A question's finished head, the held-out answers of its two stages as one model, and the share that exits."""
    question, states, labels = examples.question, examples.states, examples.labels
    head, familiar = detector.outlier_rule(fitted.head, states, fitted.held_out)
    late = Predictions(link.probabilities(question, head.link, fitted.held_out), labels)
    first = link.fit_link(question, ngrams.held_out, labels)
    early, exits = (
        Predictions(link.probabilities(question, first, ngrams.held_out), labels),
        np.zeros_like(familiar),
    )
    # With a teacher, the n-grams know states that are unlike the labelled ones, and cannot tell them apart.
    if not examples.teacher and (threshold := exit_threshold(early, late, typical[states])):
        head, exits = head._replace(early=first, exit=threshold), typical[states] & (early.top >= threshold)
        late.probabilities[exits] = early.probabilities[exits]
    return (
        head,
        Evidence.of(late, dataset.groups, states, dataset.cut[states], familiar | exits, exits),
        float(exits.mean()),
    )


def _room(dataset: Dataset) -> tuple[int, int]:
    """The most landmarks and n-grams that fit in the layer."""
    options, width = sum(len(each.question.labels) for each in dataset.examples), dataset.features.shape[1]
    room = (MAX_ARRAY_BYTES - width * (4 * options + 2 * COMPONENTS + 8) - 8 * options - 8 * COMPONENTS) // 2
    if room <= 0:
        raise refused(f"the questions have {options:,} options in all, which is too many. Train several models")
    return min(MOST_LANDMARKS, room // (4 * options + COMPONENTS + 4)), min(
        tfidf.MOST_NGRAMS, room // (4 * options + 8)
    )
