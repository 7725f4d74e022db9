"""What a basis is, how bases compose, and how they freeze into a design."""
