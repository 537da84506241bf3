"""Decisions by similarity: the state and each option become a vector, and the nearest option is the likeliest."""

from ollaya.families.embed.model import load
from ollaya.families.embed.source import claims, inspect

__all__ = ["claims", "inspect", "load"]
