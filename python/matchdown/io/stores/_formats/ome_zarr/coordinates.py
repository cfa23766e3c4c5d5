"""Reads and builds the axes, coordinate systems and transformations of a multiscale."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....._spatial.metadata import SpatialMetadata
from ..._image import AxisTransform
from ..._storage.store_path import Json

# From version 0.6 on. Drafts of that version refer to a coordinate system by a string.
type SystemReference = Json | str


def get_intrinsic_system(multiscale: Json) -> SystemReference | None:
    """Return the coordinate system that the levels are transformed to. Versions before 0.6 have none."""
    if "coordinateSystems" not in multiscale:
        return None
    if "datasets" not in multiscale:
        return {"name": multiscale["coordinateSystems"][-1]["name"]}
    system: SystemReference = multiscale["datasets"][0]["coordinateTransformations"][0]["output"]
    return system


def get_axes(multiscale: Json) -> list[Json]:
    if (intrinsic := get_intrinsic_system(multiscale)) is None:
        return list(multiscale["axes"])
    systems = {system["name"]: system["axes"] for system in multiscale["coordinateSystems"]}
    return list(systems[_get_name(intrinsic)])


def compose_transforms(entries: Sequence[Json], ndim: int) -> AxisTransform:
    """Apply `entries` in order. Raise ValueError unless each only scales and translates `ndim` axes."""
    scale = np.ones(ndim)
    translation = np.zeros(ndim)
    for entry in entries:
        step = _parse_transform(entry, ndim)
        scale = scale * step.scale
        translation = translation * step.scale + step.translation
    return AxisTransform(scale, translation)


def parse_shared_transform(multiscale: Json) -> AxisTransform | None:
    """Return the multiscale's own transformation, if it has one that only scales and translates its axes."""
    entries = multiscale.get("coordinateTransformations") or []
    axes = get_axes(multiscale)
    if (intrinsic := get_intrinsic_system(multiscale)) is not None:
        # Each entry leads to another system, of which the first is the world if it has the same axes.
        world = multiscale["coordinateSystems"][0]
        endpoints = _get_name(intrinsic), world["name"]
        entries = [entry for entry in entries if world["axes"] == axes and _get_endpoints(entry) == endpoints]
    if any("output" in entry for entry in entries):  # They are alternatives, as in SpatialData.
        entries = entries[:1]
    try:
        transform = compose_transforms(entries, len(axes))
    except ValueError, KeyError:
        return None
    return transform if entries and transform.scale.all() else None


def find_system_name(image_multiscale: Json, label_path: str) -> str:
    """Return the system of the label image to which its image refers, or else that of the image's levels."""
    for entry in image_multiscale.get("coordinateTransformations", ()):
        for reference in (entry.get("output"), entry.get("input")):
            if isinstance(reference, dict) and reference.get("path") == label_path and "name" in reference:
                return _get_name(reference)
    return _get_name(get_intrinsic_system(image_multiscale) or "physical")


def build_coordinates(
    axes: list[Json], shared_transform: AxisTransform | None, system_name: str | None
) -> Json:
    """Return those keys of a multiscale that define its space. `system_name` is None before version 0.6."""
    steps = _build_steps(shared_transform) if shared_transform else None
    if system_name is None:
        return {"axes": axes} | ({"coordinateTransformations": steps} if steps else {})
    systems = [{"name": system_name, "axes": axes}]
    if steps is None:
        return {"coordinateSystems": systems}
    intrinsic = {"name": f"{system_name}-intrinsic"}
    return {
        "coordinateSystems": [*systems, intrinsic | {"axes": axes}],
        "coordinateTransformations": [_build_sequence(steps, intrinsic, {"name": system_name})],
    }


def build_dataset(path: str, spatial: SpatialMetadata, system: SystemReference | None) -> Json:
    transforms = _build_steps(AxisTransform(spatial.scale, spatial.translation))
    if system is not None:
        transforms = [
            _build_sequence(transforms, path if isinstance(system, str) else {"path": path}, system)
        ]
    return {"path": path, "coordinateTransformations": transforms}


def _build_steps(transform: AxisTransform) -> list[Json]:
    return [
        {"type": "scale", "scale": transform.scale.tolist()},
        {"type": "translation", "translation": transform.translation.tolist()},
    ]


def _build_sequence(steps: list[Json], source: SystemReference, target: SystemReference) -> Json:
    return {"type": "sequence", "transformations": steps, "input": source, "output": target}


def _parse_transform(entry: Json, ndim: int) -> AxisTransform:
    transform_type = entry["type"]
    if transform_type in ("identity", "sequence"):
        return compose_transforms(entry.get("transformations", ()), ndim)
    values = np.array(entry.get(transform_type, ()), float)
    if transform_type == "affine" and values.shape == (ndim, ndim + 1):
        scale = values.diagonal()
        if np.array_equal(values[:, :-1], np.diag(scale)):
            return AxisTransform(scale, values[:, -1])
    if transform_type not in ("scale", "translation"):
        raise ValueError(f"a transformation of unsupported type {transform_type}")
    if values.shape != (ndim,):
        raise ValueError(f"transformations that do not match its {ndim} axes")
    return (
        AxisTransform(values, np.zeros(ndim))
        if transform_type == "scale"
        else AxisTransform(np.ones(ndim), values)
    )


def _get_name(reference: SystemReference) -> str:
    return reference if isinstance(reference, str) else str(reference["name"])


def _get_endpoints(entry: Json) -> tuple[Any, ...]:
    """Return the names of the input and the output. A system in another group has None."""
    references = (entry.get("input"), entry.get("output"))
    return tuple(
        (None if reference.get("path") else reference.get("name"))
        if isinstance(reference, dict)
        else reference
        for reference in references
    )
