import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from ollaya.learning import logistic
from ollaya.schema.scorer import Scorer
from tests.support.heads import choice, clusters, examples, fitted, served

OPTIONS = 12


def worded(labels, seed=0):
    """Each text has four words, of which most are its label's own."""
    rng = np.random.default_rng(seed)
    owners = np.where(rng.random((len(labels), 4)) < 0.7, labels[:, None], rng.integers(OPTIONS, size=(len(labels), 4)))
    return owners * 5 + rng.integers(5, size=owners.shape)


def bags(words):
    counts = np.eye(OPTIONS * 5, dtype=np.float32)[words].sum(axis=1)
    return sparse.csr_array(counts / np.linalg.norm(counts, axis=1, keepdims=True))


def solved(features, labels, groups=None, copies=None):
    groups = np.arange(len(labels)) if groups is None else groups
    copies = np.ones(len(labels), np.float32) if copies is None else copies
    return logistic.solve(features, np.eye(OPTIONS, dtype=np.float32)[labels], groups, copies)


def test_it_converges_to_scikit_learns_solution_and_its_few_steps_already_choose_alike(monkeypatch):
    labels = np.random.default_rng(1).integers(OPTIONS, size=600)
    features = bags(worded(labels))
    theirs = LogisticRegression(C=1 / logistic.DECAY, fit_intercept=False, tol=1e-6).fit(features, labels)
    assert ((features @ solved(features, labels).weights).argmax(axis=1) == theirs.predict(features)).mean() > 0.97
    monkeypatch.setattr(logistic, "STEPS", 1000)
    assert (
        abs(softmax(features @ solved(features, labels).weights, axis=1) - theirs.predict_proba(features)).max() < 0.01
    )


def test_a_group_is_left_out_whole_but_of_a_recurring_row_only_one_copy():
    labels, groups = np.repeat(np.random.default_rng(0).integers(OPTIONS, size=100), 2), np.repeat(np.arange(100), 2)
    features = sparse.csr_array(np.eye(100, dtype=np.float32)[groups])
    copies = np.float32([1] * 198 + [20] * 2)
    held_out = solved(features, labels, groups, copies).held_out
    assert not held_out[:198].any()
    assert softmax(held_out[-1])[labels[-1]] > 0.9


def test_among_many_options_it_is_the_first_stage_and_its_held_out_figures_hold():
    def texts(labels, seed):
        return [" ".join(f"w{word:02}x" for word in words) for words in worded(labels, seed)]

    question, (features, labels) = choice(OPTIONS), clusters(1200, OPTIONS, noise=3)
    trained = fitted(features, examples(question, labels), texts=texts(labels, 0))
    scorer = Scorer.decode(trained.scorer.heads, trained.scorer.encode())
    assert scorer.heads.logistic
    fresh, truth = clusters(1000, OPTIONS, noise=3, seed=1)
    exits = np.array([scorer.early_logits(scorer.read([t]), question) is not None for t in texts(truth, 1)])
    assert abs(exits.mean() - trained.exits[0]) < 0.1 < 0.3 < exits.mean()
    assert (served(scorer, question, fresh, texts(truth, 1)).argmax(axis=1) != truth)[exits].mean() < 0.03
