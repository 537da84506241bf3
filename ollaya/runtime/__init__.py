"""Loaded models: who holds them, and when they run."""
