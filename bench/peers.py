"""A peer, in the peers' environment: it reads a request a line, and answers with the seconds that it took in process.

.venv-peers/bin/python -m bench.peers KIND FOLDER THREADS DEVICE
"""

import json
import sys
import time
from pathlib import Path

import laya
import onnxruntime
import torch
from laya.onnx_agent import ONNXAgent
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.oracles.encoders import hypotheses
from tests.support.weights import once


def transformers(folder, threads, device):
    """All the rows in one padded batch."""
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32).to(device).eval()
    tokenizer = AutoTokenizer.from_pretrained(folder)

    @torch.inference_mode()
    def ask(state, questions):
        rows = [row for question in questions.values() for row in hypotheses("bart", question)]
        batch = tokenizer([state] * len(rows), rows, padding=True, truncation="only_first", max_length=1024)
        return model(**batch.convert_to_tensors("pt").to(device), use_cache=False).logits.tolist()

    return ask


def laya_torch(folder, threads, device):
    return laya.load(str(folder), device=device).predict


def laya_onnx(folder, threads, device):
    graph = once(folder.with_name(f"{folder.name}-onnx"), lambda target: export(folder, target)) / "laya.onnx"
    agent = ONNXAgent(str(folder), onnx_path=str(graph))
    options = agent.session.get_session_options()  # the package has no setting for its threads
    options.intra_op_num_threads = threads
    agent.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return agent.predict


def export(folder, target):
    rows, tokens, markers = (torch.export.Dim.DYNAMIC,) * 3
    ids, places = torch.ones(2, 200, dtype=torch.int64), torch.tensor([[1, 2, 3]] * 2)
    inputs = {"input_ids": ids, "attention_mask": ids.clone(), "marker_pos": places, "marker_mask": places > 0}
    shapes = {name: {0: rows, 1: markers if "marker" in name else tokens} for name in inputs} | {"qtype": {0: rows}}
    inputs["qtype"] = torch.zeros(2, dtype=torch.int64)
    target.mkdir()
    torch.onnx.export(
        laya.load(str(folder), device="cpu").model.float().eval(),
        f=target / "laya.onnx",
        kwargs=inputs,
        output_names=["logits", "act_logits"],
        dynamic_shapes=shapes,
    )


if __name__ == "__main__":
    kind, folder, threads, device = sys.argv[1:]
    replies, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(int(threads))
    load = {"transformers": transformers, "laya": laya_torch, "laya-onnx": laya_onnx}[kind]
    ask = load(Path(folder), int(threads), device)
    for line in sys.stdin:
        request = json.loads(line)
        start = time.perf_counter()
        ask(*request)
        print(time.perf_counter() - start, file=replies, flush=True)
