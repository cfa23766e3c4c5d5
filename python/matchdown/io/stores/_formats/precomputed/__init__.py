"""Neuroglancer's precomputed volumes. Their axes are x, y and z, as in CloudVolume."""
