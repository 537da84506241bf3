"""Metrics, fits, thresholds and the report."""
