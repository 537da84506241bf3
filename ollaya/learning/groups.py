"""Which states are near copies. Such a group is left out as a whole, and counts as one piece of evidence."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from ollaya._native import ngrams
from ollaya.learning.neighbours import nearest
from ollaya.schema.arrays import Flags, Ints, Singles

# A word or a run of words says nothing if more states than this have it, or more than this share of them.
BOILERPLATE, BOILERPLATE_SHARE = 50, 0.1
LEAST_SHARED, CONTAINED = 4, 0.7  # runs, and their share of the shorter text's
SHORT, OWN_WORDS = 300, 5  # the characters that are compared word by word; the words and pairs that may differ
RARE_NGRAM = 4  # groups that have it
NEIGHBOURS = 24
CLOSE = 0.3  # of the distance to the sixth neighbour
JUMP = 2.0  # times the usual gap between a state's successive neighbours
SETS_PER_LABEL = 4
LARGEST_SET = 1.5  # times the usual size of a set of translations
RECURRING_ROWS, RECURRING_SHARE, RECURRING_TIMES = 10, 0.02, 5
_BLOCK = 4096

Pairs = tuple[Ints, Ints]


@dataclass(frozen=True, slots=True)
class Groups:
    """A group that is a good share of all rows, such as "See the attachment.", will come again. It is `recurring`:
    the model will have seen it when it does, so each of its states stands alone.
    """

    of_state: Ints
    recurring: Flags  # [states]
    copies: Ints  # [states]: the rows that have it
    alike: Ints  # [states]: their groups by text alone

    @classmethod
    def of(cls, alike: Ints, state_of_row: Ints, user_groups: Ints) -> Groups:
        """`alike` numbers the states' groups by their text. A negative number in the other two means none."""
        copies = np.bincount(state_of_row[state_of_row >= 0], minlength=len(alike))
        sizes = np.bincount(alike, copies)
        least = max(RECURRING_ROWS, RECURRING_SHARE * copies.sum(), RECURRING_TIMES * float(np.median(sizes)))
        recurring = sizes[alike] >= least
        (others,) = np.nonzero(~recurring)
        named = (state_of_row >= 0) & (user_groups >= 0) & ~recurring[state_of_row]
        of_state = _components(
            len(alike), _sharing(others, alike[others]), _sharing(state_of_row[named], user_groups[named])
        )
        return cls(of_state, recurring, copies, alike)

    def count(self, states: Ints | slice = slice(None)) -> int:
        """Of the groups that `states` are in."""
        return len(np.unique(np.where(self.recurring, -1 - self.alike, self.of_state)[states]))

    def representatives(self) -> Ints:
        """The first state of each group."""
        return first_of_each(self.of_state)


def alike_in_words(texts: Sequence[str]) -> Ints:
    """A number for each text, which is the same where one holds most of another, or where they differ only in what
    many texts have and in a few words of their own, such as a greeting and a ticket's number.
    """

    def contained(shared: Any, first: Any, second: Any) -> Any:
        return shared >= np.maximum(LEAST_SHARED, CONTAINED * np.minimum(first, second))

    def equal(shared: Any, first: Any, second: Any) -> Any:
        return shared >= np.maximum(LEAST_SHARED - 1, CONTAINED * np.maximum(first, second))

    words = [found[found & 1 == 0] for found in (ngrams.keys(text[:SHORT]) for text in texts)]
    runs = [ngrams.shingles(text) for text in texts]
    return _components(len(texts), *_overlapping(runs, contained), *_overlapping(words, equal, OWN_WORDS))


def _overlapping(sets: list[Any], linked: Callable[[Any, Any, Any], Any], spare: int = 0) -> Iterator[Pairs]:
    """`linked` takes the size of two sets' overlap, and their own less `spare` keys that no other set has."""
    _, columns, counts = np.unique(np.concatenate(sets), return_inverse=True, return_counts=True)
    rows = np.repeat(np.arange(len(sets), dtype=np.int32), [len(each) for each in sets])
    alone = counts[columns] == 1
    common = ~alone & (counts[columns] <= np.clip(BOILERPLATE_SHARE * len(sets), 5, BOILERPLATE))
    own, others = (np.bincount(rows[kept], minlength=len(sets)) for kept in (alone, common))
    sizes, entries = (
        others + np.maximum(own - spare, 0),
        (np.ones(common.sum(), np.float32), (rows[common], columns[common])),
    )
    matrix = sparse.csr_array(entries, shape=(len(sets), len(counts)))
    transposed = matrix.T.tocsr()
    for start in range(0, len(sets), _BLOCK):
        shared = (matrix[start : start + _BLOCK] @ transposed).tocoo()
        first, second = shared.row + start, shared.col
        kept = linked(shared.data, sizes[first], sizes[second])
        yield first[kept], second[kept]


def alike_in_rare_ngrams(alike: Ints, texts: Sequence[str]) -> Ints:
    """`alike`, with pairs joined that are each other's nearest by n-grams which few others have.

    Translations that an encoder cannot read still share their names and numbers, and a model learns those.
    """
    found = [ngrams.keys(text[:SHORT]) for text in texts]
    _, columns = np.unique(np.concatenate(found), return_inverse=True)
    rows = np.repeat(alike, [len(each) for each in found])
    has = sparse.csc_array((np.ones(len(rows), bool), (rows, columns)), shape=(alike.max() + 1, len(columns) + 1))
    counts = np.diff(has.indptr)
    rare = has[:, (counts > 1) & (counts <= RARE_NGRAM)].astype(np.float32)
    vectors = sparse.diags_array(np.maximum(rare.sum(axis=1), 1) ** -0.5) @ rare
    cosines = sparse.triu(vectors @ vectors.T, 1)
    partners, own = (cosines + cosines.T).tocsr().argmax(axis=1), np.arange(has.shape[0])
    mutual = partners[partners] == own
    return _components(len(own), (own[mutual], partners[mutual]))[alike]


def alike_in_meaning(alike: Ints, directions: Singles, labels: int, translated: bool = False) -> Ints:
    """`alike`, with those joined whose `directions` are far closer than their other neighbours'. It overwrites them.

    `labels` is the most that a question has.
    `translated` says that the rows may be translations which the encoder cannot read well.
    """
    firsts = first_of_each(alike)
    if len(firsts) <= 2 * NEIGHBOURS:
        return alike
    # Each group is its members' mean, in which the greetings and signatures that differ between them cancel.
    for state, first in zip(*_sharing(np.arange(len(alike)), alike), strict=True):
        if state != first:
            directions[first] += directions[state]
    directions /= np.maximum(np.sqrt(np.einsum("ij,ij->i", directions, directions)), 1e-6)[:, None]
    neighbours, distances = nearest(directions, firsts, NEIGHBOURS)
    close = distances < CLOSE * np.minimum(distances[:, 5, None], distances[neighbours, 5])
    pairs = [(np.nonzero(close)[0], neighbours[close])]
    if relatives := max(_relatives(distances), translated):
        mutual = _mutual(neighbours[:, : relatives + 1], distances[:, : relatives + 1])
        if _components(len(firsts), mutual).max() >= SETS_PER_LABEL * labels:  # or the sets are the labels themselves
            pairs.append(mutual)
    joined = [(firsts[first], firsts[second]) for first, second in pairs]
    return _components(len(alike), _sharing(np.arange(len(alike)), alike), *joined)


def _relatives(distances: Singles) -> int:
    """How many translations or paraphrases most states have.

    Among independent points, k * log(d[k + 1] / d[k]) has one distribution for every k (Levina and Bickel, 2004). Where
    states come in sets, it jumps after a set's last member. Joining neighbours without that sign would understate
    the accuracy on ten rows a label by ten points.
    """
    gaps = np.median(np.diff(np.log(np.maximum(distances, 1e-3)), axis=1), axis=0) * np.arange(1, NEIGHBOURS)
    near, far = np.split(gaps, [NEIGHBOURS // 2])
    return int(near.argmax()) + 1 if near.max() > JUMP * far.mean() else 0


def _mutual(neighbours: Ints, distances: Singles) -> Pairs:
    """Those that are among each other's neighbours, nearest first, in sets that are too small to chain."""
    mutual = (neighbours[neighbours] == np.arange(len(neighbours))[:, None, None]).any(axis=2)
    order = np.argsort(distances[mutual], kind="stable")
    pairs = np.column_stack([np.nonzero(mutual)[0], neighbours[mutual]])[order]
    sets, kept = DisjointSet(range(len(neighbours))), np.zeros(len(pairs), bool)
    for i, (first, second) in enumerate(pairs.tolist()):
        if sets.subset_size(first) + sets.subset_size(second) <= LARGEST_SET * neighbours.shape[1]:
            kept[i] = sets.merge(first, second)
    return pairs[kept, 0], pairs[kept, 1]


def first_of_each(numbers: Ints) -> Ints:
    """Rising positions: where each number first occurs."""
    return np.sort(np.unique(numbers, return_index=True)[1])


def _sharing(states: Ints, keys: Ints) -> Pairs:
    """Each state with the first that has its key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return states, states[first[inverse]]


def _components(count: int, *pairs: Pairs) -> Ints:
    first, second = (np.concatenate(side) for side in zip(*pairs, strict=True))
    graph = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)
