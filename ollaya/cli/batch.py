"""`batch`: answer every row of a table, through the server or on Ray."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from ollaya.cli import files, questions, tables
from ollaya.cli.connection import connect, ensure_models
from ollaya.cli.names import canonical
from ollaya.cli.terminal import note, safe, waiting, warn
from ollaya.decisions.errors import refused

if TYPE_CHECKING:
    from ollaya.bulk.job import Job
    from ollaya.bulk.scoring import Results
    from ollaya.cli import Subparsers

    Scorer = Callable[[Job], Generator[tuple[int, Results], None, None]]
    Backend = tuple[dict[str, Any] | None, dict[str, str], Scorer]  # the questions, the models' digests, the work

DESCRIPTION = """Write the input's rows with MODEL's answers beside them. The output appears only when it is complete;
after an interruption, the same command goes on where it stopped. The exit code is 1 if any row failed."""


def register(subparsers: Subparsers) -> None:
    command = subparsers.add_parser("batch", help="answer every row of a table", description=DESCRIPTION)
    command.add_argument("model", metavar="MODEL", help="such as laya or nli:bart-large-mnli")
    tables.add_options(command, "--input")
    command.add_argument(
        "--output", metavar="FILE", type=files.resolve, required=True, help="a .csv, .tsv, .jsonl or .parquet file"
    )
    command.add_argument("--raw-cells", action="store_true", help="put no ' before cells that look like formulas")
    command.add_argument(
        "--ray", metavar="ADDRESS", nargs="?", const="local", help="run on Ray Data; with no address, on this machine"
    )
    command.set_defaults(run=run)


def run(args: Namespace) -> int:
    if args.ray:
        tables.require("ray", "ollaya batch --ray", "ray", "pandas")
    tables.require("data", "ollaya batch")
    from ollaya.bulk.asking import collapsed_warning
    from ollaya.bulk.job import Plan, check_destination, open_job
    from ollaya.bulk.writers import check_format

    check_destination(args.output, args.input)
    table = tables.read(args.input, args)
    check_format(args.output, table)
    asked, digests, scorer = _on_ray(args) if args.ray else _on_server(args)
    if asked is None:
        raise tables.no_questions(args.model)
    with open_job(Plan(table, args.output, args.model, digests, asked)) as job:
        _score(job, scorer)
        with waiting(f"writing {args.output}"):
            tally = job.publish(args.raw_cells)
    note(f"Wrote {table.size:,} rows to {safe(str(args.output))}")
    if tally.collapsed:
        warn(collapsed_warning(tally.collapsed))
    if tally.truncated:
        warn(f"states cut to fit the model's context: {tally.truncated:,}. See the column state_truncated")
    if tally.failed:
        warn(f"rows that failed: {tally.failed:,}. See the column error")
    return 1 if tally.failed else 0


def _score(job: Job, scorer: Scorer) -> None:
    done, total = job.journal.rows(), job.plan.table.size
    if job.changed:
        note(f"Starting again: {' and '.join(job.changed)} changed since the interrupted run")
    elif done:
        note(f"Resuming: {done:,} of {total:,} rows are done")
    with tables.progress(job.plan.model, total, done) as bar, closing(scorer(job)) as scored:
        for first, results in scored:
            job.journal.add(first, results)
            bar.update(len(results))


def _on_server(args: Namespace) -> Backend:
    from ollaya.bulk.asking import patiently
    from ollaya.bulk.scoring import score

    client = connect()
    given = questions.chosen(args, client)
    described = ensure_models(client, args.model)

    def digests() -> dict[str, str]:
        listed = {entry["name"]: entry["digest"] for entry in client.models()}
        # A server with another default registry may list the model under another spelling.
        return {name: listed.get(canonical(name), info["modified_at"]) for name, info in described.items()}

    def scorer(job: Job) -> Generator[tuple[int, Results], None, None]:
        def decide(states: list[Any]) -> list[Any]:
            return patiently(lambda: client.decide_batch(args.model, states, job.plan.questions))

        for first, states in job.pending():
            yield first, score(decide, states)
        if digests() != job.plan.digests:
            raise refused(f"{args.model} was replaced during the run. Run the command again")

    return given or tables.own_questions(info["questions"] for info in described.values()), digests(), scorer


def _on_ray(args: Namespace) -> Backend:
    import asyncio

    from ollaya.bulk.cluster import score_on_ray
    from ollaya.decisions.settings import Settings
    from ollaya.service.presets import Presets
    from ollaya.store.local import Store

    settings = Settings.from_env()
    given = None if args.questions is None else questions.read(args.questions)
    if given is None and args.preset is not None:
        given = asyncio.run(Presets(settings.models).questions(args.preset))
    store = Store(settings.models, settings.registry)
    named = store.resolve(canonical(args.model))
    models = [named, *map(store.resolve, named.router.targets if named.router else ())]
    return (
        given or tables.own_questions(model.questions for model in models),
        {str(model.name): model.digest for model in models},
        partial(score_on_ray, address=args.ray, settings=settings),
    )
