"""OME-Zarr label images, versions 0.4 to 0.6, including those in SpatialData stores."""
