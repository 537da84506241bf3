import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from ollaya.learning import neighbours
from ollaya.learning.groups import Groups, alike_in_meaning, alike_in_rare_ngrams, alike_in_words
from ollaya.learning.pca import unit

ORIGINAL = "my parcel with the blue kettle has still not come"


def points(count, seed=0):
    return unit(np.random.default_rng(seed).standard_normal((count, 24), np.float32))


@pytest.mark.parametrize(
    ("other", "same"),
    [
        (f"Ref 48213: {ORIGINAL}", True),
        (f"Any news? On Monday I wrote to you: > {ORIGINAL.upper()}!", True),
        ("my parcel with the blue kettle has still not arrived", True),
        ("my parcel with a red lamp came broken", False),
        ("", False),
    ],
)
def test_a_text_that_holds_most_of_another_is_in_its_group(other, same):
    first, second, third = alike_in_words([ORIGINAL, other, "please reset the password of my account"])
    assert (first == second, first == third) == (same, False)


def test_short_texts_in_the_same_few_wrappers_are_grouped_by_what_is_their_own():
    forms = [
        "{}",
        "Ref {code}: {}",
        "Hello again, ticket {code}. {} Thanks in advance.",
        'On Monday I wrote "{}" to you',
    ]
    texts = [form.format(f"stop{n} alarm{n}", code=f"x{n}y{i}") for n in range(40) for i, form in enumerate(forms)]
    assert alike_in_words(texts).tolist() == np.repeat(range(40), 4).tolist()


def test_a_footer_that_many_texts_share_joins_none():
    footer = "this message is confidential and meant only for the person that it is addressed to"
    assert len(set(alike_in_words([f"order {n} is late {footer}" for n in range(60)]))) == 60


@pytest.mark.parametrize("size", [2, 4])
def test_translations_are_joined_although_no_word_is_shared(size):
    family = np.repeat(np.arange(120), size)
    found = alike_in_meaning(np.arange(len(family)), unit(points(120)[family] + 0.5 * points(len(family), 1)), 10)
    assert (found.reshape(-1, size) == found[::size, None]).mean() > 0.97
    assert len(set(found)) > 60


def test_translations_are_found_among_near_copies_whose_wrappers_outweigh_them():
    family, alike, wrapper = (
        np.arange(640) // 8,
        np.arange(640) // 4,
        np.random.default_rng(0).permuted(np.tile(range(4), (160, 1)), axis=1),
    )
    directions = unit(
        points(80)[family]
        + 0.4 * points(160, 1)[alike]
        + 2 * (points(4, 2) - points(4, 2).mean(axis=0))[wrapper.ravel()]
    )
    found = alike_in_meaning(alike, directions, 5)
    assert (found.reshape(-1, 8) == found[::8, None]).all(axis=1).mean() > 0.9


def test_translations_that_the_encoder_cannot_read_are_paired_by_their_names():
    names = ["Morten Harket", "Bastimentos", "Puccini", "Santikos", "Wyoming", "Lake Okeechobee"]
    texts = [form.format(name) for name in names for form in ("{} ara", "zoek {} op", "Ref: zoek {} op")]
    found = alike_in_rare_ngrams(np.repeat(range(12), [1, 2] * 6), texts)
    assert found.tolist() == np.repeat(range(6), 3).tolist()
    assert alike_in_rare_ngrams(np.arange(3), ["", "abc", "xyz"]).tolist() == [0, 1, 2]


def test_the_few_rows_of_a_label_are_not_taken_for_translations():
    label = np.repeat(np.arange(20), 5)
    assert len(set(alike_in_meaning(np.arange(100), unit(points(20)[label] + 0.8 * points(100, 1)), 20))) > 90


def test_independent_states_stay_apart():
    assert len(set(alike_in_meaning(np.arange(500), points(500), 10))) > 490


def test_the_users_groups_join_those_by_text_but_not_through_a_recurring_state():
    states = np.array([*range(30), *[30] * 20])
    customers = np.array([0, 0, *[-1] * 27, 1, *[0, 1] * 10])
    groups = Groups.of(np.array([0, 1, 1, *range(2, 30)]), states, customers)
    assert groups.recurring.tolist() == [False] * 30 + [True]
    assert len({*groups.of_state[:3]}) == 1
    assert len({*groups.of_state[[0, 29, 30]]}) == 3
    assert groups.count() == 29


def test_nothing_recurs_where_every_state_has_as_many_copies():
    assert not Groups.of(np.arange(20), np.repeat(np.arange(20), 12), np.full(240, -1)).recurring.any()


def test_the_neighbours_are_scikit_learns_and_a_large_set_keeps_its_close_pairs(monkeypatch):
    vectors = unit(np.repeat(points(200), 2, axis=0) + 0.1 * points(400, 1))
    distances, expected = NearestNeighbors(n_neighbors=5, metric="cosine").fit(vectors).kneighbors()
    found = neighbours.nearest(vectors, np.arange(400), 5)
    assert (found[0] == expected).all()
    assert found[1] == pytest.approx(distances, abs=1e-5)
    monkeypatch.setattr(neighbours, "LEAF", 100)
    assert (neighbours.nearest(vectors, np.arange(400), 5)[0][:, 0] == expected[:, 0]).mean() > 0.85
