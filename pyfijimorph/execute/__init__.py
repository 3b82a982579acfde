"""Cached, parallel execution of recipes and macros, in local workers or on a Dask cluster."""
