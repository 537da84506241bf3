"""A family's model in the test's own process, with no store and no server."""

from dataclasses import replace

from ollaya import families
from ollaya._native.calibration import softmax
from ollaya.decisions.calibration import Calibration
from ollaya.decisions.compute import Compute
from ollaya.decisions.validation import parse_questions
from ollaya.families.protocol import Ask


class Loaded:
    def __init__(self, source, cache, precision=None, threads=1):
        self.source = source
        self.model = families.load(replace(source.checkpoint, cache=cache), Compute("cpu", precision, threads))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.model.close()

    def plan(self, state, questions, **options):
        return self.model.plan(Ask("seeded", state, parse_questions(questions), **options))

    def finish(self, *jobs):
        while waiting := [job for job in jobs if job.logits is None]:
            self.model.advance(waiting if self.model.shares_passes else waiting[:1])

    def run(self, state, questions, **options):
        job = self.plan(state, questions, **options)
        self.finish(job)
        return job

    def probabilities(self, job, questions):
        calibration = Calibration(self.source.calibration)
        pairs = zip(parse_questions(questions), job.logits, strict=True)
        return [softmax(calibration.apply(question, z.tolist(), job.state_tokens)) for question, z in pairs]


def rows_of(job):
    """An encoder job's token rows, in the order asked."""
    _, backlog = job.work
    return [backlog.ids(row).tolist() for row in backlog.rows]
