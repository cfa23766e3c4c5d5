"""Small OME-Zarr images with label images, written directly from the specification."""

import numpy as np
import zarr

AXIS_TYPES = {"t": "time", "c": "channel"}
COLORS = [{"label-value": 1, "rgba": [255, 0, 0, 255]}]
PROPERTIES = [{"label-value": 1, "name": "Zellkern ü"}]
# The defaults for stores.
STORE_DEFAULTS = {"preserve": "auto"}


def generate_speckled_labels(shape, seed=0, dtype="uint32"):
    """Return patches with specks, which majority pooling loses."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(6, size=shape)[np.ix_(*[np.arange(n) // 5 for n in shape])]
    return np.where(rng.random(shape) < 0.01, rng.integers(6, 200, shape), labels).astype(dtype)


def read_ome_attributes(directory):
    attributes = zarr.open_group(directory, mode="r").attrs.asdict()
    return attributes.get("ome", attributes)


def write_group(directory, version, **ome_attributes):
    if version == "0.5":
        return zarr.create_group(directory, attributes={"ome": {"version": version, **ome_attributes}})
    return zarr.create_group(directory, zarr_format=2, attributes=ome_attributes)


def write_image(directory, version, names, levels, ome_attributes=(), **layout):
    """Each of `levels` is an array and a dictionary of transformations."""
    version_field = {"version": version} if version == "0.4" else {}
    multiscale = {
        "axes": [{"name": name, "type": AXIS_TYPES.get(name, "space")} for name in names],
        "datasets": [
            {
                "path": f"s{index}",
                "coordinateTransformations": [
                    {"type": kind, kind: values} for kind, values in transforms.items()
                ],
            }
            for index, (_, transforms) in enumerate(levels)
        ],
    }
    ome_attributes = {name: part | version_field for name, part in dict(ome_attributes).items()}
    group = write_group(directory, version, multiscales=[multiscale | version_field], **ome_attributes)
    if version == "0.5":
        layout = {"dimension_names": list(names), **layout}
    for index, (pixels, _) in enumerate(levels):
        group.create_array(f"s{index}", data=pixels, **layout)
    return directory


def write_labels(directory, labels, version="0.5", names=None, transforms=None, **layout):
    names = names or "zyx"[-labels.ndim :]
    ome_attributes = {"image-label": {"colors": COLORS, "properties": PROPERTIES}}
    return write_image(
        directory,
        version,
        names,
        [(labels, transforms or {"scale": [1] * labels.ndim})],
        ome_attributes,
        **layout,
    )


def write_image_with_labels(directory, labels, version, levels):
    """Write an image with a channel axis and these (shape, scale) levels. Return its label image."""
    pixels = [(np.zeros((2, *shape), "uint8"), {"scale": [1, *scale]}) for shape, scale in levels]
    write_image(directory, version, "c" + "zyx"[-labels.ndim :], pixels)
    write_group(directory / "labels", version, labels=["cells"])
    return write_labels(directory / "labels/cells", labels, version, transforms={"scale": list(levels[0][1])})


def write_plate(directory, labels, version):
    """Write a plate of two wells, each with one field, whose label image has only its first level."""
    wells = [{"path": f"A/{n + 1}", "rowIndex": 0, "columnIndex": n} for n in range(2)]
    layout = {"rows": [{"name": "A"}], "columns": [{"name": "1"}, {"name": "2"}], "wells": wells}
    write_group(directory, version, plate=layout)
    write_group(directory / "A", version)
    for well in wells:
        write_group(directory / well["path"], version, well={"images": [{"path": "0"}]})
        halved = tuple(-(-n // 2) for n in labels.shape)
        write_image_with_labels(
            directory / well["path"] / "0", labels, version, [(labels.shape, (1, 1)), (halved, (2, 2))]
        )
    return directory


def read_directory_tree(directory):
    return {
        path.relative_to(directory): path.is_file() and path.read_bytes() for path in directory.rglob("*")
    }


def open_levels(directory):
    return [
        zarr.open_array(directory / entry["path"], mode="r")
        for entry in read_ome_attributes(directory)["multiscales"][0]["datasets"]
    ]


def read_transformations(directory, kind):
    datasets = read_ome_attributes(directory)["multiscales"][0]["datasets"]
    return [step[kind] for entry in datasets for step in entry["coordinateTransformations"] if kind in step]


def assert_levels(directory, expected):
    for level, pixels in zip(open_levels(directory), expected, strict=True):
        np.testing.assert_array_equal(level[...], pixels, strict=True)
