"""Dask arrays and frames as sources of rows."""


def is_dask(data: object) -> bool:
    """Whether this is a Dask collection, without importing Dask."""
    return hasattr(data, "__dask_graph__") and hasattr(data, "to_delayed")
