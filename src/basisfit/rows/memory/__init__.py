"""Sources over arrays, frames, queries and generators."""
