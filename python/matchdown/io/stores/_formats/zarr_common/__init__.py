"""Zarr nodes, arrays and hierarchies, for plain arrays and for OME-Zarr."""
