"""The geometry of arrays: grids, affines, units, axis names and `SpatialMetadata`."""
