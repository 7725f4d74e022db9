"""The search behind `auto()`: an outer loop that ends in an ordinary formula."""
