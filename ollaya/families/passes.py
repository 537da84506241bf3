"""An encoder's rows, and which of the waiting ones go into the next pass. Nothing here knows a network."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_ID_BYTES = 4


def compact(ids: Iterable[int]) -> bytes:
    """Token ids as int32 bytes: small, hashable, and joined without a loop."""
    return array("i", ids).tobytes()


class Row(NamedTuple):
    """A network input. It points into its job's state, so that a thousand rows hold one copy of it."""

    before: bytes
    start: int  # the state's tokens start..stop come between `before` and `after`
    stop: int
    after: bytes
    reads: tuple[int, ...]  # the positions whose results are wanted
    kind: int = 0  # the index of the question's type

    @property
    def tokens(self) -> int:
        return (len(self.before) + len(self.after)) // _ID_BYTES + self.stop - self.start


class Backlog:
    """The rows of one job, and what the network has said of them. Identical rows are evaluated once."""

    def __init__(self, state: Sequence[int], rows: Sequence[Row]) -> None:
        self._state = compact(state)
        self.rows = rows
        self.outputs: dict[Row, Any] = {}
        self.waiting = list(dict.fromkeys(rows))[::-1]  # the next row is the last
        self.tokens_left = sum(row.tokens for row in self.waiting)

    def take(self) -> Row:
        row = self.waiting.pop()
        self.tokens_left -= row.tokens
        return row

    def ids(self, row: Row) -> NDArray[np.int32]:
        state = self._state[row.start * _ID_BYTES : row.stop * _ID_BYTES]
        return np.frombuffer(row.before + state + row.after, np.int32)


class Pass:
    """Rows that the network reads together."""

    def __init__(self, backlogs: Sequence[Backlog], budget: int, padded: bool) -> None:
        """Take about `budget` tokens from `backlogs`, which come oldest first.

        Jobs with the least left go first, so a small one never waits for a huge one. The oldest always gives a row,
        so none starves. The pass is therefore less than two rows over its budget.
        """
        self.rows: list[Row] = []
        self._owners: list[Backlog] = []
        self._tokens = self._longest = 0
        for backlog in sorted(backlogs, key=lambda backlog: backlog.tokens_left):
            while backlog.waiting and self._has_room(backlog.waiting[-1], budget, padded):
                self._add(backlog)
        if backlogs[0] not in self._owners:
            self._add(backlogs[0])

    def _has_room(self, row: Row, budget: int, padded: bool) -> bool:
        # Where attention pads every row to the longest, one long row among many short ones would multiply the work.
        if padded and len(self.rows) * max(self._longest, row.tokens) > 2 * budget:
            return False
        return self._tokens < budget

    def _add(self, backlog: Backlog) -> None:
        row = backlog.take()
        self.rows.append(row)
        self._owners.append(backlog)
        self._tokens += row.tokens
        self._longest = max(self._longest, row.tokens)

    def ids(self) -> list[NDArray[np.int32]]:
        return [owner.ids(row) for row, owner in zip(self.rows, self._owners, strict=True)]

    def deliver(self, outputs: Iterable[Any]) -> None:
        for row, owner, output in zip(self.rows, self._owners, outputs, strict=True):
            owner.outputs[row] = output
