"""Make a model that has learned its questions from labelled rows, or from a teacher's answers."""

from ollaya.jobs.train.job import train
from ollaya.jobs.train.options import TrainOptions

__all__ = ["TrainOptions", "train"]
