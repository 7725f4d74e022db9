"""Sources of rows, their batches and partitions, and the first survey of them."""
