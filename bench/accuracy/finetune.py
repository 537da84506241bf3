"""What does `train --finetune` add to the frozen model, and how long does it take beside transformers' Trainer?

Each command runs in this process, on the GPU if there is one. The peers' figures are kept, as in `bench peers`.
"""

import argparse
import time
from pathlib import Path

from bench.accuracy import peers
from bench.accuracy.suite import FIGURES, measure
from bench.accuracy.tasks import Uncached, few_shot, print_table, read_suite

HEADER = "Task", "Base", "Frozen", "Fine-tuned", "Kept", "Accepted", "Wrong among those", "CPU seconds"


def row(trainer, task, base, with_trainer):
    def figures(**options):
        start = time.process_time()
        report = trainer.train(name := f"tuned-{task.name}", task.train, task.questions, base=base, **options)
        seconds, found = time.process_time() - start, measure(trainer, name, task, task.test)
        trainer.delete(name)
        return found[FIGURES.index(peers.title_of(task))], report["finetuned"], *found[-2:], round(seconds)

    if with_trainer and not peers.kept(task, "trainer").exists():
        peers.run(task, "trainer")
    theirs = peers.figure(task, "trainer"), peers.cpu_seconds(task, "trainer"), peers.figure(task, "setfit")
    return [task.name, base, figures()[0], *figures(finetune=True), *theirs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a folder of tasks")
    parser.add_argument("--data", type=Path, help="a folder with BANKING77, to add ten rows a label on embed:base")
    parser.add_argument("--tasks", nargs="+", default=())
    parser.add_argument("--no-trainer", action="store_true", help="do not run the Trainer where no figure is kept")
    args, trainer = parser.parse_args(), Uncached()
    tasks = [(task, "embed") for task in read_suite(args.suite).values()]
    tasks += [(few_shot(args.data), "embed:base")] if args.data else []
    chosen = (each for each in tasks if not args.tasks or each[0].name in args.tasks)
    print_table(
        (*HEADER, "Trainer", "CPU seconds", "SetFit"), (row(trainer, *each, not args.no_trainer) for each in chosen)
    )


if __name__ == "__main__":
    main()
