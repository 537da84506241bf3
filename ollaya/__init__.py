"""Ollaya: a local server for decision models."""

__version__ = "0.1.0"
