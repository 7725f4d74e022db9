"""From rows to a fitted model: batch, online and distributed."""
