"""Sources whose partitions are read by Dask's workers."""
