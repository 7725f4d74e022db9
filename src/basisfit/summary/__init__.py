"""The mergeable summary of the rows, and the ways to build one."""
