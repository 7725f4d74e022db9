"""Parameters inside a basis, by variable projection: the weights are solved, the rest searched."""
