"""Ollaya on an NVIDIA GPU: laya beside its own package, and how far float16 moves an answer.

The peers' Python needs a CUDA build of torch, and `laya[fast]` for the tilelang back end.
"""

import argparse
import asyncio
import csv
import json
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import uvloop

from bench.accuracy.fidelity import SETS, probabilities
from bench.harness import EXAMPLE, example_state, race, table
from bench.sets import can_answer
from bench.speed.latency import FIVE
from ollaya import Client
from tests.support.paths import CACHE, ROOT
from tests.support.server import Server
from tests.support.weights import CLASSIFIER_FILES, download, full_size_laya, real_bart

SENTENCE_FILES = ("modules.json", "sentence_bert_config.json", "1_Pooling/config.json")
FOLDERS = {
    "laya": full_size_laya,
    "bart": real_bart,
    "nli": partial(download, "MoritzLaurer/deberta-v3-large-zeroshot-v2.0", *CLASSIFIER_FILES),
    "embed": partial(download, "sentence-transformers/all-MiniLM-L6-v2", *CLASSIFIER_FILES, *SENTENCE_FILES),
}
PULLED = {"nli-base": "nli:base", "zeroshot": "zeroshot:latest"}
CALLERS = 64
PEER_BATCHES = (16, 64, 256)
# A CPU otherwise serves fp16 as fp32.
HALF_ON_A_CPU = "from ollaya.backends.onnx import session; session._cpu_precision = lambda asked: asked"


@contextmanager
def serving(args):
    """A server that has `<model>:fp16` and `<model>:fp32`."""
    settings = {"OLLAYA_THREADS": args.threads, "OLLAYA_DEVICE": args.device, "OLLAYA_KEEP_ALIVE": "1h"}
    server = Server(CACHE / "bench-gpu", HALF_ON_A_CPU if args.device == "cpu" else "", **settings)
    with server, Client(server.url) as client:
        have = {model["name"] for model in client.models()}
        for name in args.models:
            if (base := PULLED.get(name, f"{name}:latest")) not in have:
                client.pull(base) if name in PULLED else server.add(name, FOLDERS[name]())
            for precision in ("fp16", "fp32"):
                client.create(f"{name}:{precision}", base, parameters={"precision": precision})
        yield server, client


@contextmanager
def peer(backend, args):
    command = [args.peer_python, "-m", "bench.speed.gpu_peer", FOLDERS["laya"](), backend]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(count):
            """Seconds for each of `count` states."""
            print(json.dumps([[example_state() for _ in range(count)], FIVE]), file=process.stdin, flush=True)
            return float(process.stdout.readline()) / count

        yield ask


def call(server, model, questions, callers, requests):
    """The median round trip, and the seconds that each request added. Threads could not keep up with a GPU."""
    trips = []

    async def caller():
        reader, writer = await asyncio.open_connection(server.address.host, server.port)
        for _ in range(requests):
            start = time.perf_counter()
            body = json.dumps({"model": model, "state": example_state(), "questions": questions})
            head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
            writer.write(f"POST /api/decide HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            reply = json.loads(await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0])))
            trips.append(time.perf_counter() - start)
            assert "answers" in reply, reply
        writer.close()

    async def everybody():
        await asyncio.gather(*(caller() for _ in range(callers)))

    start = time.perf_counter()
    uvloop.run(everybody())
    return statistics.median(trips), (time.perf_counter() - start) / len(trips)


def against_laya(server, client, args):
    def ten_in_a_row(ask):
        return statistics.median(ask(1) for _ in range(10))

    with ExitStack() as stack:
        peers = {f"laya package, {name}": stack.enter_context(peer(name, args)) for name in args.backends}
        alone = {"Ollaya": lambda: call(server, "laya:fp16", FIVE, 1, 10)[0]}
        alone |= {name: partial(ten_in_a_row, ask) for name, ask in peers.items()}
        many = {f"Ollaya, {CALLERS} callers": lambda: call(server, "laya:fp16", FIVE, CALLERS, 10)[1]}
        many |= {f"{name}, batches of {n}": partial(ask, n) for name, ask in peers.items() for n in PEER_BATCHES}
        for runners, unit, show in ((alone, "ms", lambda t: f"{t * 1000:.2f}"), (many, "States/s", lambda t: 1 // t)):
            for run in runners.values():
                run()  # loads, compiles and captures
            took = race(runners, args.seconds)
            best = min(list(took.values())[1:], default=np.nan)
            rows = ([name, show(each), f"{best / each:.2f}x"] for name, each in took.items())
            table(["Five laya questions", unit, "Against the fastest peer"], rows)


def speeds(server, client, args):
    def row(model):
        call(server, model, EXAMPLE, 1, 3), call(server, model, EXAMPLE, CALLERS, 5)
        trip, each = call(server, model, EXAMPLE, 1, 50)[0], call(server, model, EXAMPLE, CALLERS, 10)[1]
        return model, f"{trip * 1000:.2f}", f"{1 / each:,.0f}"

    header = ["The example request", "ms", f"Requests/s, {CALLERS} callers"]
    table(header, (row(f"{name}:fp16") for name in args.models))


def fidelity(server, client, args):
    def sets():
        if not args.data:
            yield [example_state() for _ in range(args.rows)], EXAMPLE
        for name in SETS if args.data else ():
            with (args.data / f"{name}.csv").open(encoding="utf-8", newline="") as file:
                states = [row["text"] for row in csv.DictReader(file)][: args.rows]
            yield states, json.loads((args.data / f"{name}.questions.json").read_bytes())

    def row(name):
        full, shared, alone = [], [], []
        for states, questions in sets():
            if not can_answer(name, *questions.values()):
                continue
            full += probabilities(client, f"{name}:fp32", states, questions)
            shared += probabilities(client, f"{name}:fp16", states, questions)
            alone += (p for state in states for p in probabilities(client, f"{name}:fp16", [state], questions))
        client.unload(f"{name}:fp32")
        moved, by_sharing = _changes(shared + alone, full * 2), _changes(shared, alone)
        same = np.mean([np.argmax(p) == np.argmax(q) for p, q in zip(shared + alone, full * 2, strict=True)])
        return name, len(full), f"{same:.2%}", *(f"{x:.4f}" for x in (moved.mean(), moved.max(), by_sharing.max()))

    header = ["fp16", "Answers", "fp32's choice", "Mean change in p", "Largest", "Largest from sharing a batch"]
    table(header, map(row, args.models))


def _changes(found, wanted):
    return np.array([abs(np.subtract(p, q)).max() for p, q in zip(found, wanted, strict=True)])


PARTS = {"laya": against_laya, "speed": speeds, "fidelity": fidelity}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--models", nargs="+", choices=FOLDERS | PULLED, default=list(FOLDERS | PULLED))
    parser.add_argument("--backends", nargs="*", default=["tilelang", "compile", "eager"], help="the laya package's")
    parser.add_argument("--peer-python", default=ROOT / ".venv-peers/bin/python")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=10, help="of each race")
    parser.add_argument("--data", type=Path, help="a folder of labelled sets, for fidelity")
    parser.add_argument("--rows", type=int, default=200, help="of each set")
    args = parser.parse_args()
    if args.device == "cuda" and not shutil.which("nvidia-smi"):
        print("Not measured: this machine has no NVIDIA GPU.")
        sys.exit()
    with serving(args) as (server, client):
        for part in args.parts:
            PARTS[part](server, client, args)
