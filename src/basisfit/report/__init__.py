"""A fit shown as text, HTML or a plot."""
