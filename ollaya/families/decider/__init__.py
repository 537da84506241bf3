"""decider: Qwen3.5 fine-tunes whose answer is the logits of the options' letters after `Answer: (`."""

from ollaya.families.decider.model import load
from ollaya.families.decider.source import claims, inspect

__all__ = ["claims", "inspect", "load"]
