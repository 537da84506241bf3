"""Write decider's goldens with its authors' code, in the peers' environment:

.venv-peers/bin/python -m tests.oracles.decider_answers
"""

import json
import tempfile
from pathlib import Path
from unittest import mock

import torch
from decider import systemone
from decider.infer import Decider, Example, Q
from decider.vision.model import VisionDecisionModel, to_pil
from transformers import AutoTokenizer, Qwen3VLProcessor

from tests.oracles.pictures import PROCESSOR, resized
from tests.support import png
from tests.support.decider import write_decider
from tests.support.decider_cases import CHECKPOINTS, GOLDEN, TEXT_REQUESTS, VISION_REQUESTS


def probabilities(answer):
    return [1 - answer["noul"], answer["noul"]] if "noul" in answer else list(answer["probabilities"].values())


def text_answers(folder, requests):
    model = Decider(str(folder), device="cpu", dtype=torch.float32)
    for name, (state, questions) in requests.items():
        rows = model._system_one_items(state, questions)[2]
        reply = model.system_one(state, questions, max_fwd_tokens=2048)
        yield (
            name,
            {
                "input_tokens": sum(len(row["ids"]) for row in rows),
                "distinct_tokens": reply["usage"]["input_tokens"],
                "probabilities": [[round(p, 4) for p in probabilities(answer)] for answer in reply["answers"].values()],
            },
        )


def vision_model(folder):
    """The authors' model with Pillow's processor and none for videos, which would need torchvision."""
    with mock.patch.object(Qwen3VLProcessor, "check_argument_for_proper_class"):
        processor = Qwen3VLProcessor(PROCESSOR, AutoTokenizer.from_pretrained(folder), None)
    with mock.patch("decider.vision.model.AutoProcessor.from_pretrained", return_value=processor):
        return VisionDecisionModel(str(folder), dtype=torch.float32, grad_ckpt=False).eval()


def vision_answers(folder, requests):
    model = vision_model(folder)
    for name, (state, questions, picture) in requests.items():
        image = picture and resized(to_pil(png.seeded(*picture)))
        tokens, answers = 0, []
        for question in map(systemone.render_question, questions.values()):
            example = Example(systemone.render_state(state), [Q(question["question"], question["options"])])
            inputs = model.prepare([(image, example)])
            with torch.no_grad():
                logits = model.slot_logits(inputs)[0, : len(question["options"])]
            tokens += inputs["input_ids"].shape[1]
            answers.append([round(p, 6) for p in logits.softmax(0).tolist()])
        yield name, {"input_tokens": tokens, "probabilities": answers}


def answers(name, folder):
    write_decider(folder, **CHECKPOINTS[name])
    if name != "vision":
        return dict(text_answers(folder, TEXT_REQUESTS))
    return dict(vision_answers(folder, VISION_REQUESTS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        golden = {name: answers(name, Path(scratch, name)) for name in CHECKPOINTS}
    GOLDEN.write_text(json.dumps(golden, separators=(",", ":")) + "\n")
