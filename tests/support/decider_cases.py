"""What decider is asked in the comparison with its authors' code. The oracle and the tests both read this."""

import json
from pathlib import Path

from tests.support import png
from tests.support.vocabularies import WORDS

GOLDEN = Path(__file__).parents[1] / "goldens" / "decider.json"
BY_TYPE = {"temperature_by_type": {"choice": 2.465, "noul": 0.25, "score": 2.833}}
# Arguments of write_decider.
CHECKPOINTS = {
    "plain": {},
    "like-4b": {
        "seed": 1,
        "dtype": "BF16",
        "shards": 3,
        "linear_num_value_heads": 4,
        "num_hidden_layers": 4,
        "full_attention_interval": 4,
        "settings": {"isolated_levels": True, "neutralize_none": False} | BY_TYPE,
    },
    # With no settings, the authors' code reads a score in one row and rewords "none of the above".
    "untied": {"seed": 2, "dtype": "F16", "tie_word_embeddings": False, "linear_value_head_dim": 64, "settings": {}},
    "vision": {"seed": 3, "dtype": "BF16", "vision": True},
}


def words(count):
    known = WORDS.split()
    return " ".join(known[i * (i + 1) // 2 % 64] for i in range(count))


def choice(criteria, instructions="Which team is it for?"):
    return {"type": "choice", "instructions": instructions, "criteria": criteria}


MIXED = {
    "team": choice({"billing": "money and invoice", "technical": None, "other": "", "None of the above": None}),
    "urgency": {"type": "score", "instructions": "How urgent?", "criteria": ["0: not", " -1 : a bit", {"very": 1e-7}]},
    "refund": {"type": "noul", "instructions": "The customer wants a refund."},
    "angry": {"type": "noul", "instructions": {"is": ["angry", "é"]}, "criteria": {"true": "shouts", "false": ["no"]}},
}
ONE = {"refund": MIXED["refund"]}
RECORDS = {"id": 2**70, "log": [{"n": i, "_index": "own"} if i == 3 else [i] * (i + 1) for i in range(9)], "x": None}

# name: (state, questions)
TEXT_REQUESTS = {
    "mixed": ("I was charged twice for my order.", MIXED),
    "one question": ("I was charged twice for my order.", ONE),
    "one score": ("", {"urgency": MIXED["urgency"]}),
    "nested arrays": (RECORDS, MIXED),
    "other scripts": (
        "Мой заказ 注文 cafe\u0301 🙂 मेरा",
        {"team": choice(["деньги", "配送", "деньги", "n/a"], "Кому?")},
    ),
    "ten and eleven options": ("my parcel", {str(n): choice([f"team {i}" for i in range(n)]) for n in (10, 11)}),
    "255 options": ("my parcel", {"team": choice({str(i): words(i % 3) for i in range(255)}), **ONE}),
    "long state": (words(1300), {"team": MIXED["team"], **ONE}),
    "many questions": (words(40), {f"q{i}": {"type": "noul", "instructions": words(1 + i * 3)} for i in range(24)}),
}
# name: (state, questions, arguments of png.seeded)
VISION_REQUESTS = {
    "no picture": ("I was charged twice for my order.", MIXED, None),
    "wide picture": ("The parcel arrived.", MIXED, (272, 304)),
    "tall picture with alpha": (RECORDS, ONE, (333, 70, png.RGBA)),
    "tiny deep grey picture": ("", ONE, (7, 13, png.GREY, 16)),
    "picture over several slices": (words(30), ONE, (750, 800)),
    "state cut inside a letter": ("a " + "注" * 600, {"team": MIXED["team"], **ONE}, (256, 256)),
}


def cases(checkpoint):
    """For each request to this checkpoint: its name, state, questions, PNG files and the authors' results."""
    golden = json.loads(GOLDEN.read_text())[checkpoint]
    for name, (state, questions, *pictures) in (VISION_REQUESTS if checkpoint == "vision" else TEXT_REQUESTS).items():
        yield name, state, questions, [png.seeded(*picture) for picture in pictures if picture], golden[name]
