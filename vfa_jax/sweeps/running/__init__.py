"""Running programs on threads, devices and Dask, and storing their work as it goes."""
