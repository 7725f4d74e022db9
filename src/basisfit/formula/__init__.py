"""Text becomes a tree; expressions evaluate, differentiate and print."""
