"""Plain values and rules, with no I/O."""
