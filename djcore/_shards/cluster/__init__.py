"""Shards that Dask keeps. It imports Dask, so import it only when Dask is in use."""
