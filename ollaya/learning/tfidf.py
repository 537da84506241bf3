"""TF-IDF over a state's n-grams, from its whole text, and a linear model of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ollaya._native import ngrams
from ollaya.learning.dataset import Fields
from ollaya.learning.ridge import Problem, Solution, solve_dual, solve_sparse
from ollaya.schema.arrays import Floats, Singles

LEAST_GROUPS = 3  # that have an n-gram, for a model to store it
MOST_NGRAMS = 1 << 17
COUNTED_KEYS = 20_000_000  # which bounds the memory
LEAST_RIDGE, LEAST_SPARSE_RIDGE = 0.1, 0.5  # with less, conjugate gradients take too many steps
DUAL_ROWS = 6000
_DENSE_COLUMNS = 1024


@dataclass(frozen=True, slots=True)
class Vocabulary:
    keys: NDArray[np.uint32]  # rising
    idf: Singles
    seen_by_others: NDArray[np.uint32]  # those that would be keys without any one of their groups

    @classmethod
    def fit(cls, texts: Sequence[Fields], most: int = MOST_NGRAMS) -> Vocabulary:
        """`texts` are one of each group."""
        found, total = [], 0
        for fields in texts:
            found.append(ngrams.keys("\n".join(fields)))
            if (total := total + len(found[-1])) > COUNTED_KEYS:
                break
        keys, counts = np.unique(np.concatenate(found), return_counts=True)
        least = max(LEAST_GROUPS, np.sort(counts)[-most - 1] + 1 if len(counts) > most else 0)
        idf = 1 + np.log((1 + len(found)) / (1 + counts[counts >= least]))
        return cls(keys[counts >= least], idf.astype(np.float32), keys[counts > least])

    def transform(self, texts: Sequence[Fields]) -> sparse.csr_array:
        """[states, keys + 1], where the last is a constant. Each field weighs the same, however long."""
        positions, values, ends = [], [], [0]
        reader, constant = ngrams.Vocabulary(self.keys, self.idf), np.ones(1, np.float32)
        for fields in texts:
            places, parts, counts, _ = zip(*map(reader.tfidf, fields), strict=True)
            positions += [*places, np.int32(len(self.keys)).tobytes()]
            values += [np.frombuffer(b"".join(parts), np.float32) / np.float32(len(fields) ** 0.5), constant]
            ends.append(ends[-1] + sum(counts) + 1)
        entries = np.concatenate(values), np.frombuffer(bytearray().join(positions), np.int32), np.array(ends, np.int32)
        return sparse.csr_array(entries, shape=(len(texts), len(self.keys) + 1))

    def known_shares(self, texts: Sequence[Fields]) -> Floats:
        """For texts that it was fitted on: the share of their n-grams that it would have without them."""
        reader = ngrams.Vocabulary(self.seen_by_others, np.ones(len(self.seen_by_others), np.float32))

        def share(fields: Fields) -> float:
            _, _, known, found = zip(*map(reader.tfidf, fields), strict=True)
            return float(sum(known) / max(sum(found), 1))

        return np.array([share(fields) for fields in texts])


def solve(features: sparse.csr_array, problem: Problem) -> Solution:
    if features.shape[0] > DUAL_ROWS:
        return solve_sparse(features, problem._replace(ridge=max(problem.ridge, LEAST_SPARSE_RIDGE)))
    solution = solve_dual(_kernel(features), problem._replace(ridge=max(problem.ridge, LEAST_RIDGE)))
    return Solution(features.T @ solution.weights, solution.held_out)


def _kernel(features: sparse.csr_array) -> Singles:
    """PERF: the commonest n-grams are most of a sparse product's work, and BLAS does them many times faster."""
    columns = features.tocsc()
    order = np.argsort(-np.diff(columns.indptr), kind="stable")
    common, rare = columns[:, order[:_DENSE_COLUMNS]].toarray(), columns[:, order[_DENSE_COLUMNS:]]
    kernel: Singles = (rare.tocsr() @ rare.T).toarray()
    kernel += common @ common.T
    return kernel
