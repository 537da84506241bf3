"""What every layer may use: errors, settings, addresses, durations and JSON text."""
