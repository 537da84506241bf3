"""The throughput of 64 callers on 2 cores and on more, with a worker for each core and with one process.

python -m bench cores [--data FOLDER] [--cores 2 16]

It needs wrk, which shares the cores once the server has them all.
"""

import argparse
import os
from pathlib import Path

from bench.harness import table
from bench.speed import wrk
from bench.speed.embed import CALLERS, EMBED, TRAINED, Task, prepare
from ollaya import Client
from tests.support.paths import CACHE
from tests.support.server import Server

MODELS = (TRAINED, EMBED)


def rates(task, cores, workers, seconds):
    """Requests a second for each model."""
    pinned = f"import os; os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[-cores:]})"
    server = Server(CACHE / "bench", pinned, OLLAYA_WORKERS=workers, OLLAYA_THREADS=cores)
    with server, Client(server.url) as client:
        bodies, url = prepare(client, task), f"{server.url}/api/decide"
        for name in MODELS:
            client.load(bodies[name]["model"])
            requests = [bodies[name] | {"state": state} for state in task.states]
            wrk.load(url, requests, CALLERS)
            yield wrk.load(url, requests, CALLERS, seconds).per_second


def rows(args):
    task, first = Task(args.data), None
    for cores, workers in [*zip(args.cores, args.cores, strict=True), (args.cores[-1], 1)]:
        found = list(rates(task, cores, workers, args.seconds))
        first = first or found
        yield cores, workers, *(f"{rate:,.0f} ({rate / base:.2f}x)" for rate, base in zip(found, first, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a folder with banking77-train.csv and banking77-test.csv")
    parser.add_argument("--cores", type=int, nargs="+", default=sorted({2, len(os.sched_getaffinity(0))}))
    parser.add_argument("--seconds", type=int, default=5, help="of each load")
    table(["Cores", "Workers", *(f"{name}, requests a second" for name in MODELS)], rows(parser.parse_args()))
