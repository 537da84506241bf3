"""Whose rows an encoder's passes hold, when large and small requests wait together."""

from concurrent.futures import Future

import numpy as np

from ollaya.base.compute import Placement
from ollaya.families.protocol import Ask, Output, Plan, Row, RowNetwork, Rows, Scores, compact
from ollaya.runtime.agenda import InPasses
from ollaya.runtime.cores import Cores
from ollaya.runtime.line import Party, Ticket


class Words(RowNetwork):
    """Each word of a state is a row of ten tokens, and a pass holds three."""

    placement, context_length = Placement("cpu", "I16", 1), 512
    shares_passes, pads_rows, pass_tokens, pass_threads = True, False, 30, 1

    def __init__(self):
        self.passes = []

    def plan(self, ask):
        rows = [Row(compact([ord(word)] * 10), b"", 0, 0, b"", (ord(word),)) for word in ask.state.split()]
        return Plan(1, 1, 1, False, Rows(rows, lambda outputs: Scores([])))

    def evaluate(self, rows, threads):
        self.passes.append("".join(chr(row.reads[0]) for row in rows))
        return [Output(np.zeros(1, np.float32)) for _ in rows]

    def close(self):
        pass


def test_small_requests_get_every_other_pass_to_themselves():
    network, arrivals = Words(), iter("xyz")
    agenda = InPasses(network, Cores(1))

    def send(state):
        agenda.line.push(Ticket(Ask("m", state, ()), Party(), Future(), network.placement))

    send("A B C D E F G H I J K L")
    agenda.next()()()
    while chore := agenda.next():
        if state := next(arrivals, None):  # it is planned on another thread, while that pass runs
            send(state)
            agenda.next()()()
        chore()()
    assert network.passes == ["ABC", "x", "yDE", "z", "FGH", "IJK", "L"]
