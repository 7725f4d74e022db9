"""The solver for a bordered summary, whose cost is linear in the size of its wide terms."""
