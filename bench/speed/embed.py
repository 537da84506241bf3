"""`embed` and a model trained on it, over HTTP, beside peers in process and an empty Falcon route.

python -m bench embed [--data FOLDER] [--nli]

It needs wrk. The first run trains the model and converts the peers, and later runs find them in the tests' cache.
"""

import csv
import hashlib
import json
import random
import statistics
import subprocess
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import psutil

from bench.harness import EXAMPLE, arguments, example_state, race, seconds, serving, table
from bench.speed import latency, wrk
from ollaya import Client
from tests.support.paths import CACHE, ROOT
from tests.support.server import Server

FP32, INT8, OPENVINO = "ONNX Runtime fp32", "ONNX Runtime int8", "OpenVINO"
SAME_ENCODER = ("sentence-transformers", FP32, INT8, OPENVINO)
PEERS = (*SAME_ENCODER, "Model2Vec")
TRAINED, EMBED, EMBED_INT8 = "Ollaya, trained", "Ollaya `embed`", "Ollaya `embed` at `int8`"
EARLY, LATE, EMPTY = "Ollaya, trained: states that exit early", "Ollaya, trained: the others", "An empty Falcon route"
TURN, BATCH, CALLERS = 60, 256, 64  # a turn is the single states that a peer answers before the next has its own


class Task:
    """BANKING77 where `data` holds it, else the example's tickets."""

    def __init__(self, data):
        if data:
            self.train, self.test = (_rows(data / f"banking77-{part}.csv") for part in ("train", "test"))
        else:
            rows = _rows(ROOT / "examples/tickets.csv")
            self.train, self.test = rows[::2], rows[1::2]
        random.Random(0).shuffle(self.test)
        self.labels, self.states = sorted({label for _, label in self.train}), [text for text, _ in self.test]
        described = json.dumps({"labels": self.labels, "train": self.train, "test": self.test}).encode()
        self.folder = CACHE / "bench-peers" / _digest(described)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "task.json").write_bytes(described)
        sources = sorted(path for part in ("learning", "jobs/train") for path in ROOT.glob(f"ollaya/{part}/*.py"))
        self.model = f"trained:{_digest(described + b''.join(map(Path.read_bytes, sources)))}"


def _rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [(row["text"], row["intent"]) for row in csv.DictReader(file)]


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:12]


def _batches(states):
    return [(states * 3)[start : start + BATCH] for start in range(0, len(states), BATCH)]


def prepare(client, task):
    """What each of our contestants sends beside a state."""
    have = {model["name"] for model in client.models()}
    if "embed:latest" not in have:
        client.pull("embed")
    client.create("embed:int8", "embed", parameters={"precision": "int8"})
    if task.model not in have:
        client.train([{"text": text, "intent": label} for text, label in task.train], name=task.model)
    asked = {"questions": {"intent": {"type": "choice", "criteria": task.labels}}}
    return {
        TRAINED: {"model": task.model},
        EMBED: {"model": "embed"} | asked,
        EMBED_INT8: {"model": "embed:int8"} | asked,
    }


@contextmanager
def peer(kind, task, threads):
    """Its two accuracies, and a function that gives the median seconds of some calls."""
    command = [ROOT / ".venv-peers/bin/python", "-m", "bench.speed.embed_peers", kind, str(threads), task.folder]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(calls):
            print(json.dumps(calls), file=process.stdin, flush=True)
            took = json.loads(process.stdout.readline())
            time.sleep(0.2)  # until its threads stop spinning
            return statistics.median(took)

        yield json.loads(process.stdout.readline()), ask


class Contest:
    def __init__(self, stack, task, threads):
        self.task, self._random = task, random.Random(0)
        self.servers = {count: stack.enter_context(_server(count, threads)) for count in sorted({1, 2, threads})}
        self.url, self.empty = f"{self.servers[1].url}/api/decide", stack.enter_context(wrk.empty_route())
        self.accuracy, self.peers, self.states = {}, {}, {}
        with Client(self.servers[1].url) as client:
            self.bodies = prepare(client, task)
            for name, body in self.bodies.items():
                self._score(client, name, body)
        for server in self.servers.values():
            server.post("/api/decide", self.bodies[TRAINED]).ok()  # which loads it
        for kind in PEERS:
            self.accuracy[kind], self.peers[kind] = stack.enter_context(peer(kind, task, threads))

    def _score(self, client, name, body):
        states = self.task.states
        results = client.decide_batch(body["model"], states, body.get("questions"))
        labels = (result["answers"]["intent"]["choice"] for result in results)
        right = statistics.mean(label == truth for label, (_, truth) in zip(labels, self.task.test, strict=True))
        self.accuracy[name], self.states[name] = (None, right) if name == TRAINED else (right, None), states
        if name == TRAINED:  # an early exit counts words, and the encoder at least two tokens more
            for state, result in zip(states, results, strict=True):
                stage = EARLY if result["usage"]["input_tokens"] <= len(state.split()) else LATE
                self.states.setdefault(stage, []).append(state)

    def _shuffled(self, name):
        states = self.states.get(name, self.task.states)
        return self._random.sample(states, len(states))

    def _singles(self, name):
        return [self.bodies.get(name, self.bodies[TRAINED]) | {"state": state} for state in self._shuffled(name)]

    def one_state(self, name):
        if name in self.peers:
            return self.peers[name]([[state] for state in self._shuffled(name)[:TURN]])
        return wrk.load(self.empty if name == EMPTY else self.url, self._singles(name)).median

    def one_batch(self, name):
        batches = _batches(self._shuffled(name))
        if name in self.peers:
            return self.peers[name](batches[:1])
        body = self.bodies.get(name, self.bodies[TRAINED])
        return wrk.load(f"{self.url}/batch", [body | {"states": states} for states in batches]).median

    def many_callers(self, workers):
        """Seconds for each request. No workers stands for the empty route."""
        url = f"{self.servers[workers].url}/api/decide" if workers else self.empty
        return 1 / wrk.load(url, self._singles(TRAINED), CALLERS, seconds=2).per_second


def _server(workers, threads):
    """One process has all the threads, and each of several workers has one."""
    settings = {"OLLAYA_WORKERS": workers, "OLLAYA_THREADS": threads if workers == 1 else workers}
    return Server(CACHE / "bench", OLLAYA_KEEP_ALIVE="1h", **settings)


def nli_lead(args):
    with serving(args.threads, models=["nli"]) as (_, client), latency.peer("transformers", "nli", args) as ask:
        runners = {
            "ours": lambda: seconds(client.decide, "nli:int16", example_state(), EXAMPLE),
            "theirs": lambda: ask(example_state(), EXAMPLE)[0],
        }
        for run in runners.values():
            run()
        took = race(runners, args.seconds / 3)
    return took["theirs"] / took["ours"]


def ratios(one, batch, many):
    def lead(work, ours, peers, targets):
        for took, size, target in zip((one, batch), ("one state", "batches"), targets, strict=True):
            fastest = min(peers, key=took.get)
            yield f"{work}, {size}", fastest, f"{took[fastest] / took[ours]:.2f}x", target

    yield from lead("A trained model", TRAINED, SAME_ENCODER, ("3x", "2x"))
    for workers in sorted(many.keys() - {0}):
        work = f"A trained model, {CALLERS} callers, `--workers {workers}`"
        yield work, EMPTY, f"{many[0] / many[workers]:.1%}", "20%"
        if workers > 2:
            yield work, "`--workers 2`", f"{many[2] / many[workers]:.2f}x", "6x with 16 cores"
    if EARLY in one:
        yield "A state that exits early", EMPTY, f"{one[EARLY] / one[EMPTY]:.2f}x its time", "at most 2.5x"
    yield from lead("`embed` at `int8`", EMBED_INT8, [INT8], ("1.25x", "1.5x"))
    yield from lead("`embed`", EMBED, [FP32, OPENVINO], ("1.6x", "1.5x"))


def report(args):
    with ExitStack() as stack:
        contest = Contest(stack, Task(args.data), args.threads)
        names = [*contest.states, *PEERS]
        one = race({name: partial(contest.one_state, name) for name in (*names, EMPTY)}, args.seconds)
        batch = race({name: partial(contest.one_batch, name) for name in names}, args.seconds)
        many = race({count: partial(contest.many_callers, count) for count in (0, *contest.servers)}, args.seconds / 2)
        memory = psutil.Process(contest.servers[1].process.pid).memory_info().rss

    def row(name):
        shares = ("" if share is None else f"{share:.1%}" for share in contest.accuracy.get(name, (None, None)))
        return name, *shares, f"{one[name] * 1e3:.3f}", f"{BATCH / batch[name]:,.0f}" if name in batch else ""

    accuracies = "Accuracy with no training", "With training"
    table(["Runs on", *accuracies, "One state, ms", f"Batches of {BATCH}, states a second"], map(row, one))
    served = ((f"Ollaya, trained, `--workers {n}`" if n else EMPTY, f"{1 / each:,.0f}") for n, each in many.items())
    table([f"{CALLERS} callers", "Requests a second"], served)
    found = list(ratios(one, batch, many))
    if args.nli:
        found.append(("`nli`, the example request", "transformers", f"{nli_lead(args):.2f}x", "6.5x on AMD with VNNI"))
    table(["Work", "Against", "Result", "Target"], found)
    early = len(contest.states.get(EARLY, ())) / len(contest.task.states)
    print(f"\n{early:.0%} of the states exit early. With the three models, the server holds {memory / 2**20:.0f} MiB.")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--data", type=Path, help="a folder with banking77-train.csv and banking77-test.csv")
    parser.add_argument("--seconds", type=float, default=45, help="for each contest")
    parser.add_argument("--nli", action="store_true", help="also race nli against transformers")
    parser.set_defaults(device="cpu")
    report(parser.parse_args())
