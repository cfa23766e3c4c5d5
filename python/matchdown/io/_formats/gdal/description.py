"""Edits of the VRT XML that describes a raster."""

from collections.abc import Callable
from xml.etree.ElementTree import Element, SubElement, fromstring

import numpy as np

from ...._spatial.geotransform import to_gdal_order
from ...._typing import Array
from ..._file import LabelFile

BAND = "VRTRasterBand"
# The other children of a band describe its pixels, which the format's own encoder writes.
BAND_METADATA_TAGS = (
    "Description",
    "Metadata",
    "UnitType",
    "Offset",
    "Scale",
    "CategoryNames",
    "GDALRasterAttributeTable",
)
DATASET_METADATA_TAGS = ("SRS", "GCPList", "Metadata", BAND)
PIXEL_COUNT_USAGE = "1"
# GDAL's GeoTIFF driver would write these items as TIFF tags, which the TIFF encoder writes itself.
TIFF_TAG_PREFIXES = ("TIFFTAG_XRESOLUTION", "TIFFTAG_YRESOLUTION", "TIFFTAG_RESOLUTIONUNIT")


def remove_pixel_properties(dataset: Element) -> Element:
    """Reduce `dataset` to one pixel with no source, without statistics and the properties of its encoding."""
    dataset.attrib = {"rasterXSize": "1", "rasterYSize": "1"}
    _remove_children(dataset, lambda child: child.tag not in DATASET_METADATA_TAGS)
    for band in dataset.iterfind(BAND):
        band.attrib = {"dataType": "Byte", "band": band.attrib["band"]}
        _remove_children(band, lambda child: child.tag not in BAND_METADATA_TAGS)
    for owner in dataset, *dataset.iterfind(BAND):
        _remove_children(owner, lambda child: child.get("domain", "") not in ("", "RPC"))
        for metadata in owner.iterfind("Metadata"):
            _remove_children(
                metadata, lambda item: item.get("key", "").startswith(("STATISTICS_", *TIFF_TAG_PREFIXES))
            )
        _remove_children(owner, lambda child: child.tag == "Metadata" and len(child) == 0)
    for table in dataset.iter("GDALRasterAttributeTable"):
        _remove_pixel_counts(table)
    return dataset


def describe_target(file: LabelFile) -> Element:
    """Return the description of the source of `file`, on the grid and in the CRS of `file`."""
    georeference = file._georeference
    assert georeference is not None
    dataset = fromstring(georeference.description)
    spatial = georeference.get_target_spatial(file._geometry)
    wkt = spatial.map_crs.wkt if spatial.map_crs else ""
    is_reprojected = georeference.spatial.find_crs_mapping(spatial) is not None
    if wkt:
        _remove_children(dataset, lambda child: child.tag == "SRS")
        SubElement(dataset, "SRS").text = wkt
    if geotransform := spatial.geotransform:
        SubElement(dataset, "GeoTransform").text = ", ".join(map(repr, to_gdal_order(geotransform)))

    source_to_target = np.linalg.inv(file._geometry.index_or_grid_transform)[:2, [0, 1, 3]]
    # As in `gdalwarp`, the geotransform replaces a model that the new grid invalidates.
    if is_reprojected:
        _remove_children(dataset, lambda child: child.tag == "GCPList")
    if is_reprojected or not np.allclose(source_to_target[[0, 1], [1, 0]], 0):
        _remove_children(dataset, lambda child: child.get("domain") == "RPC")
    _transform_control_points(dataset, source_to_target)
    _transform_rpcs(dataset, source_to_target)
    return dataset


def _transform_control_points(dataset: Element, source_to_target: Array) -> None:
    """A control point's position is counted from the raster's corner."""
    for point in dataset.iterfind("GCPList/GCP"):
        index = [float(point.attrib["Pixel"]) - 0.5, float(point.attrib["Line"]) - 0.5, 1]
        column, row = (source_to_target @ index + 0.5).tolist()
        point.attrib |= {"Pixel": repr(column), "Line": repr(row)}


def _transform_rpcs(dataset: Element, source_to_target: Array) -> None:
    """An RPC model's position is counted from the first pixel's center."""
    for item in dataset.iterfind("Metadata[@domain='RPC']/MDI"):
        axis_name, _, term = item.attrib["key"].partition("_")
        if axis_name in ("SAMP", "LINE") and term in ("OFF", "SCALE"):
            axis = int(axis_name == "LINE")
            # A value from a sidecar file is followed by its unit.
            value = float((item.text or "").split()[0]) * source_to_target[axis, axis]
            item.text = repr(float(value + (source_to_target[axis, 2] if term == "OFF" else 0)))


def _remove_pixel_counts(table: Element) -> None:
    """Remove the columns that count the source's pixels. Esri's "Count" does not declare its usage."""
    fields = table.findall("FieldDefn")
    for index, field in reversed(list(enumerate(fields))):
        if field.findtext("Usage") == PIXEL_COUNT_USAGE or field.findtext("Name", "").lower() == "count":
            table.remove(field)
            for row in table.iterfind("Row"):
                del row[index]
    for index, field in enumerate(table.iterfind("FieldDefn")):
        field.set("index", str(index))


def _remove_children(parent: Element, predicate: Callable[[Element], bool]) -> None:
    parent[:] = [child for child in parent if not predicate(child)]
