"""The scheduler's filters, other than for room. Each judges all nodes at once."""
