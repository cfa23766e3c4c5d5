"""Updates of a NIfTI header's two affines, the qform and the sform. Files and nibabel images share them.

The functions only call methods of a nibabel header, so nibabel is not imported.
"""

from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Shape
from .affine import LPS, get_spacing, make_affine
from .units import MILLIMETERS_PER_UNIT

ALIGNED = 2
"""The code of an affine that maps to another image's space."""
_UNITS_BY_CODE = {1: "meter", 3: "micrometer"}
_MAX_QFORM_ERROR_VOXELS = 1e-3


class Form(NamedTuple):
    """A qform or an sform."""

    affine: Array | None
    code: int = ALIGNED


def get_millimeters_per_unit(header: Any) -> float:
    """Return the length of the header's spatial unit. An unknown unit counts as a millimeter."""
    return MILLIMETERS_PER_UNIT[_UNITS_BY_CODE.get(header["xyzt_units"] % 8, "millimeter")]


def get_itk_default_affine(header: Any) -> Array:
    """Return the affine that ITK assumes for a header with neither form."""
    affine: Array = LPS @ make_affine(header.get_zooms()[:3])
    return affine


def set_forms(header: Any, qform: Form, sform: Form) -> None:
    """Set both forms. A qform cannot hold shear, so a sheared one is disabled in favor of the sform."""
    header.set_sform(*sform)
    header.set_qform(*qform)
    if qform.affine is not None:
        error = np.abs(header.get_qform() - qform.affine)[:3, :3] / get_spacing(qform.affine)
        if error.max() > _MAX_QFORM_ERROR_VOXELS:
            header["qform_code"] = 0
            if sform.affine is None:
                header.set_sform(*qform)


def set_affine(header: Any, affine: Array) -> None:
    """Set both forms to `affine`, and keep their codes.

    This also replaces a stale qform, which many atlases have and which ITK may prefer to the sform.
    """
    qform_code = int(header["qform_code"])
    sform_code = int(header["sform_code"]) or qform_code or ALIGNED
    set_forms(header, Form(affine, qform_code), Form(affine, sform_code))


def transform_header(source: Any, index_transform: Array, shape: Shape) -> Any:
    """Return the header of an array of `shape`, whose indices `index_transform` maps to those of `source`.

    Each form is transformed separately and keeps its code, so every reader overlays the two images.
    """
    header = source.copy()
    header.set_data_shape(shape)
    if np.array_equal(index_transform, np.eye(4)):
        return header
    qform, sform = (
        form if form.affine is None else Form(form.affine @ index_transform, form.code)
        for form in _get_effective_forms(source)
    )
    set_forms(header, qform, sform)
    # A sheared or rotated grid mixes the spacings of several axes.
    spacing = get_spacing(make_affine(source.get_zooms()[:3]) @ index_transform)
    spatial_ndim = min(len(shape), 3)
    header.set_zooms([*spacing[:spatial_ndim], *source.get_zooms()[spatial_ndim : len(shape)]])
    for timing_field in ("slice_start", "slice_end", "slice_code", "slice_duration"):
        header[timing_field] = 0
    return header


def _get_effective_forms(header: Any) -> tuple[Form, Form]:
    """Return a qform and an sform that reproduce the position at which ITK and nibabel show the image."""
    qform = Form(header.get_qform(coded=True)[0], int(header["qform_code"]))
    sform = Form(header.get_sform(coded=True)[0], int(header["sform_code"]))
    if not (qform.code or sform.code):
        # With neither form, nibabel centers the array and mirrors X, while ITK starts at the origin.
        # ITK prefers a qform and nibabel an sform, so each form gets that reader's default.
        return Form(get_itk_default_affine(header)), Form(header.get_base_affine())
    if qform.affine is not None and sform.affine is not None and _is_mirrored(qform.affine, sform.affine):
        # ITK treats these forms as equal, and reads the sform. Transforming them would separate their
        # origins, and ITK would then read the qform and mirror the target.
        return Form(sform.affine, qform.code), sform
    return qform, sform


def _is_mirrored(first: Array, second: Array) -> bool:
    """Return whether two affines differ at most in the signs of their first three columns."""
    signs = np.sign((first * second).sum(axis=0))
    return np.allclose(first * [*signs[:3], 1], second, rtol=0, atol=1e-4)
