"""Our whole HTTP round trip beside the peers in process, with a new state every time."""

import json
import subprocess
import time
from contextlib import ExitStack, contextmanager
from functools import partial

from bench import chart, machine
from bench.harness import EXAMPLE, FOLDERS, PRECISIONS, example_state, nouls, race, seconds, serving, state_of, table
from tests.support.paths import ROOT

PEERS = {"bart": ["transformers"], "laya": ["laya", "laya-onnx"]}
FIVE = EXAMPLE | {
    "churn": {"type": "noul", "instructions": "The customer may leave for a competitor."},
    "tone": {
        "type": "choice",
        "instructions": "How does the customer sound?",
        "criteria": ["calm", "worried", "angry"],
    },
}
HEADLINES = {"bart": ("BART, the example request", EXAMPLE), "laya": ("laya, five questions", FIVE)}
# With VNNI and without, against the model's usual Python code.
TARGETS = {("bart", "int16"): (4, 2.1), ("laya", "int16"): (4.5, 2.3), ("laya", "int8"): (6, None)}


@contextmanager
def peer(kind, model, args):
    python, arguments = ROOT / ".venv-peers/bin/python", [kind, FOLDERS[model](), str(args.threads), args.device]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, "-m", "bench.peers", *arguments], cwd=ROOT, **pipes) as process:

        def ask(state, questions):
            print(json.dumps([state, questions]), file=process.stdin, flush=True)
            took = float(process.stdout.readline())
            time.sleep(0.2)  # until its threads stop spinning
            return took

        yield ask


def contests(args, cases, budget):
    """For each model and each of its `cases` (label, state maker, questions): everybody's median seconds."""
    on_cpu = args.device == "cpu"
    with serving(args.threads, args.device) as (_, client):
        for model, kinds in PEERS.items():
            ours = PRECISIONS if on_cpu else ("fp16", "fp32")
            with ExitStack() as stack:
                askers = {p: partial(seconds, client.decide, f"{model}:{p}") for p in ours}
                askers |= {kind: stack.enter_context(peer(kind, model, args)) for kind in kinds[: 2 if on_cpu else 1]}
                for ask in askers.values():
                    ask(example_state(), EXAMPLE)  # loads the model
                for label, state, questions in cases(model):
                    yield (
                        model,
                        label,
                        race({n: partial(_once, a, state, questions) for n, a in askers.items()}, budget),
                    )
            for precision in ours:
                client.unload(f"{model}:{precision}")


def _once(ask, state, questions):
    return ask(state(), questions)


def report(args):
    results = list(contests(args, lambda model: [(HEADLINES[model][0], example_state, HEADLINES[model][1])], 60))

    def rows():
        for model, label, took in results:
            fastest = min(took[kind] for kind in PEERS[model] if kind in took)
            for name, each in took.items():
                target = TARGETS.get((model, name), (None, None))[not machine.has_vnni()]
                ratios = (f"{base / each:.2f}x" for base in (took[PEERS[model][0]], fastest))
                yield [label, _title(name), f"{each * 1000:,.0f}", *ratios, f"{target}x" if target else ""]

    table(["Request", "Runs on", "ms", "Against the usual code", "Against the fastest peer", "Target"], rows())
    if args.chart:
        chart.draw(args.chart, {label: {_title(n): t for n, t in took.items()} for _, label, took in results})


def report_grid(args):
    def cases(model):
        return [((n, size), partial(state_of, size), nouls(n)) for n in (1, 5, 20) for size in (20, 200, 2000)]

    def rows():
        for model, (count, size), took in contests(args, cases, 10):
            times = " / ".join(f"{took[n] * 1000:,.0f}" for n in took if n not in PEERS[model])
            peers = [took[kind] for kind in PEERS[model] if kind in took]
            ratio = min(peers) / next(iter(took.values()))
            yield [model, count, f"{size:,}", times, " / ".join(f"{t * 1000:,.0f}" for t in peers), f"{ratio:.1f}x"]

    ours = "int16 / int8 / fp32" if args.device == "cpu" else "fp16 / fp32"
    table(
        ["Model", "Nouls", "State, tokens", f"Ours {ours}, ms", "Peer torch / ONNX, ms", "Default's speed-up"], rows()
    )


def _title(name):
    peers = {"transformers": "transformers", "laya": "laya package, torch", "laya-onnx": "laya package, ONNX"}
    return peers.get(name, f"Ollaya {name}")
