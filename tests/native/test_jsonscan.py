import json

from hypothesis import given
from hypothesis import strategies as st

from ollaya._native.jsonscan import measure
from tests.support.json_values import JSON


def reference(value):
    if isinstance(value, list | dict):
        inner = [reference(item) for item in (value.values() if isinstance(value, dict) else value)]
        return 1 + max((depth for depth, _ in inner), default=0), max((digits for _, digits in inner), default=0)
    return 0, len(str(abs(value))) if type(value) is int else 0


@given(JSON)
def test_matches_a_walk_of_the_parsed_value(value):
    assert measure(json.dumps(value).encode()) == reference(value)


@given(JSON, st.integers(0, 40))
def test_text_that_is_cut_short_is_no_deeper(value, length):
    assert measure(json.dumps(value).encode()[:length])[0] <= reference(value)[0]
