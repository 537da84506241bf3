"""Answers of sentence-transformers and of transformers' pipeline, in the peers' environment.

.venv-peers/bin/python -m tests.oracles.texts                 writes tests/goldens/texts.json
.venv-peers/bin/python -m tests.oracles.texts FAMILY FOLDER   answers a JSON list of texts on standard input
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from transformers import PreTrainedTokenizerFast, pipeline

from tests.support import text_cases
from tests.support.paths import ROOT


def embed(folder):
    model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": torch.float32})
    encoder = model[0].auto_model
    if hasattr(encoder.embeddings, "padding_idx"):  # it would let a row run past the last of RoBERTa's positions
        model.max_seq_length = min(model.max_seq_length, encoder.config.max_position_embeddings - 2)
    options = model.encode_query(text_cases.OPTION_TEXTS, normalize_embeddings=True, convert_to_tensor=True)

    def ask(text):
        vector = model.encode_query(text, normalize_embeddings=True, convert_to_tensor=True)
        return (20 * options @ vector).softmax(0).tolist()

    return encoder, ask


def classifier(folder, **pair):
    pipe = pipeline("text-classification", str(folder), device="cpu", dtype=torch.float32, top_k=None)
    config = pipe.model.config
    if config.model_type == "deberta-v2":  # its own class would swap the normalizer that the model was trained with
        settings = {"pad_token": pipe.tokenizer.pad_token, "model_max_length": pipe.tokenizer.model_max_length}
        pipe.tokenizer = PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json", **settings)
    positions = config.max_position_embeddings - 2 * hasattr(
        getattr(pipe.model.base_model, "embeddings", 0), "padding_idx"
    )
    cut = {"truncation": "only_first", "max_length": min(pipe.tokenizer.model_max_length, positions)}

    def ask(text):
        scores = {
            found["label"]: found["score"] for found in pipe([{"text": text, **pair} if pair else text], **cut)[0]
        }
        return [scores[label] for _, label in sorted(config.id2label.items())]

    return pipe.model.base_model, ask


def nli(folder):
    encoder, ask = classifier(folder, text_pair=text_cases.HYPOTHESIS)
    entailment = next(i for i, label in encoder.config.id2label.items() if label.lower() == "entailment")
    return encoder, lambda text: [1 - (true := ask(text)[entailment]), true]


def hidden_states(result):
    if "hidden_states" in result:
        return result.hidden_states
    return (*result.encoder_hidden_states, *result.decoder_hidden_states[1:])


def answers(family, folder, texts):
    """The ids and the features are those of the very call that the library makes on its encoder."""
    encoder, ask = {"embed": embed, "classifier": classifier, "nli": nli}[family](folder)
    seen, forward = {}, encoder.forward

    def watched(input_ids, *arguments, **options):
        result = forward(input_ids, *arguments, **options | {"output_hidden_states": True})
        layers = hidden_states(result)
        means = torch.cat([layers[n][0].mean(0) for n in (0, (len(layers) - 1) // 2, -1)])
        seen.update(ids=text_cases.fingerprint(input_ids[0].tolist()), features=text_cases.sample(means))
        return result

    encoder.forward = watched
    for text in texts:
        probabilities = [round(p, 5) for p in ask(text)]
        features = [] if family == "nli" else [round(value, 4) for value in seen["features"].tolist()]
        yield {"ids": seen["ids"], "probabilities": probabilities, "features": features}


def goldens():
    for name, write in text_cases.SEEDED.items():
        with tempfile.TemporaryDirectory() as scratch:
            yield name, list(answers(name.split()[0], write(Path(scratch)), text_cases.TEXTS))
    for name in text_cases.IN_CI:
        yield name, list(answers(text_cases.REPOSITORIES[name][0], text_cases.real(name), text_cases.TEXTS))


if __name__ == "__main__":
    if sys.argv[1:]:
        json.dump(list(answers(*sys.argv[1:], json.load(sys.stdin))), sys.stdout)
    else:
        lines = [f"{json.dumps(name)}: {json.dumps(found, separators=(',', ':'))}" for name, found in goldens()]
        (ROOT / "tests/goldens/texts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
