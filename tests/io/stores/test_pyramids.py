"""The pixels and the metadata of written pyramids."""

import numpy as np
import pytest
import zarr

import matchdown as md
from matchdown._chunked import blocks
from matchdown._chunked.reader import Reader
from matchdown.io.stores import is_store, write_pyramid
from matchdown.io.stores._default_factors import choose_default_factors
from matchdown.io.stores._run import copying
from ome_stores import (
    COLORS,
    PROPERTIES,
    STORE_DEFAULTS,
    assert_levels,
    generate_speckled_labels,
    open_levels,
    read_ome_attributes,
    read_transformations,
    write_image,
    write_image_with_labels,
    write_labels,
    write_plate,
)

LABELS = generate_speckled_labels((33, 45))
for_each_version = pytest.mark.parametrize("version", ["0.4", "0.5"])


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)


@pytest.mark.parametrize(
    ("version", "layout"),
    [
        ("0.4", {"chunks": (11, 16)}),
        ("0.4", {"chunks": (11, 16), "order": "F", "compressors": None, "fill_value": None}),
        ("0.5", {"chunks": (11, 16), "fill_value": 3}),
        ("0.5", {"chunks": (8, 8), "shards": (16, 16)}),
        ("0.5", {"chunks": (8, 8), "shards": (64, 64), "dimension_names": None}),
    ],
)
def test_levels_match_in_memory_pyramid(tmp_path, version, layout):
    source, destination = write_labels(tmp_path / "in", LABELS, version, **layout), tmp_path / "out"
    reports = write_pyramid(
        source, destination, [2, 3, 8], connectivity=np.int8(2), priority={np.uint8(7): np.inf}
    )
    options = STORE_DEFAULTS | {"connectivity": 2, "priority": {7: np.inf}}
    assert_levels(destination, [LABELS, *md.pyramid(LABELS, [2, 3, 8], **options)])
    for report, factor in zip(reports, [2, 3, 8], strict=True):
        expected = md.solve(LABELS, factor, **options)
        assert (report.n_regions, report.n_lost) == (expected.n_regions, expected.n_lost)
        assert report.n_changed == expected.n_changed > 0
        np.testing.assert_array_equal(report.target.compute(), expected.target)
    for level in open_levels(destination):
        assert level.compressors == open_levels(source)[0].compressors
        assert level.metadata.zarr_format == 2 or level.metadata.dimension_names == ("y", "x")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


@for_each_version
def test_levels_preserve_non_spatial_axes_and_cell_centers(tmp_path, version):
    labels = generate_speckled_labels((2, 2, 4, 12, 12), dtype="int16")
    transforms = {"scale": [5, 1, 2, 0.5, 0.5], "translation": [1, 0, 10, 20, 30]}
    source = write_labels(tmp_path / "in", labels, version, "tczyx", transforms, chunks=(1, 2, 4, 8, 12))
    destination, factors = tmp_path / "out", [(1, 2, 2), 4]
    write_pyramid(source, destination, factors)
    assert_levels(destination, [labels, *md.pyramid(labels, factors, axes=(2, 3, 4), **STORE_DEFAULTS)])
    assert read_transformations(destination, "scale") == [
        transforms["scale"],
        [5, 1, 2, 1, 1],
        [5, 1, 8, 2, 2],
    ]
    assert read_transformations(destination, "translation")[1:] == [
        [1, 0, 10, 20.25, 30.25],
        [1, 0, 13, 20.75, 30.75],
    ]


@for_each_version
def test_copy_preserves_metadata(tmp_path, version):
    source, destination = write_labels(tmp_path / "in", LABELS, version), tmp_path / "out"
    zarr.open_group(source).attrs["lab"] = {"sample": 7}
    write_pyramid(source, destination, [2], regions="labels")
    label, (multiscale,) = (
        read_ome_attributes(destination)["image-label"],
        read_ome_attributes(destination)["multiscales"],
    )
    assert (label["colors"], label["properties"]) == (COLORS, PROPERTIES)
    assert multiscale["axes"] == read_ome_attributes(source)["multiscales"][0]["axes"]
    assert (multiscale["type"], multiscale["metadata"]["kwargs"]["regions"]) == ("matchdown", "labels")
    assert zarr.open_group(destination).attrs["lab"] == {"sample": 7}
    assert is_store(destination)


@for_each_version
@pytest.mark.parametrize(
    ("coarse", "grid", "scale"),
    [
        (((17, 23), (2, 2)), {"factor": 2}, [2, 2]),
        (((33, 12), (1, 4)), {"factor": (1, 4)}, [1, 4]),
        (((16, 22), (2, 2)), {"shape": (16, 22)}, [33 / 16, 45 / 22]),
        (((17, 23), (33 / 17, 45 / 23)), {"shape": (17, 23)}, [33 / 17, 45 / 23]),
    ],
    ids=["ceiling", "anisotropic", "floor", "stretched"],
)
def test_levels_match_the_parent_image(tmp_path, version, coarse, grid, scale):
    source = write_image_with_labels(tmp_path / "image", LABELS, version, [(LABELS.shape, (1, 1)), coarse])
    destination = source.with_name("exact")
    write_pyramid(source, destination)
    assert_levels(destination, [LABELS, md.downsample(LABELS, **grid, **STORE_DEFAULTS)])
    assert read_transformations(destination, "scale")[1] == pytest.approx(scale)
    assert read_ome_attributes(destination.parent)["labels"] == ["cells", "exact"]
    assert read_ome_attributes(destination)["image-label"]["source"] == {"image": "../../"}


def test_copy_outside_image_references_its_parent(tmp_path):
    source = write_image_with_labels(
        tmp_path / "image", LABELS, "0.5", [(LABELS.shape, (1, 1)), ((11, 15), (3, 3))]
    )
    write_pyramid(source, tmp_path / "out")
    assert [level.shape for level in open_levels(tmp_path / "out")] == [(33, 45), (11, 15)]
    assert read_ome_attributes(tmp_path / "out")["image-label"]["source"] == {"image": "../image/"}
    assert read_ome_attributes(source.parent)["labels"] == ["cells"]


@for_each_version
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_first_label_image_updates_consolidated_parent(tmp_path, version):
    sizes = [
        (np.zeros((33, 45), "uint8"), {"scale": [1, 1]}),
        (np.zeros((17, 23), "uint8"), {"scale": [2, 2]}),
    ]
    image = write_image(tmp_path / "image", version, "yx", sizes)
    zarr.consolidate_metadata(image)
    write_pyramid(write_labels(tmp_path / "in", LABELS, version), image / "labels/cells")
    assert read_ome_attributes(image / "labels")["labels"] == ["cells"]
    np.testing.assert_array_equal(
        zarr.open_group(image)["labels/cells/1"][...], md.downsample(LABELS, 2, **STORE_DEFAULTS)
    )


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_default_factors_follow_chunk_shape_or_existing_levels(tmp_path, zarr_format):
    zarr.create_array(tmp_path / "in", data=LABELS, chunks=(12, 12), zarr_format=zarr_format)
    write_pyramid(tmp_path / "in", tmp_path / "halved")
    assert_levels(tmp_path / "halved", [LABELS, *md.pyramid(LABELS, [2, 4], **STORE_DEFAULTS)])
    write_pyramid(tmp_path / "in", tmp_path / "thirds", [3])
    write_pyramid(tmp_path / "thirds", tmp_path / "again")
    assert_levels(tmp_path / "again", [LABELS, md.downsample(LABELS, 3, **STORE_DEFAULTS)])


def test_plain_array_inherits_geometry_of_parent_image(tmp_path):
    write_image_with_labels(tmp_path / "image", LABELS, "0.5", [((66, 45), (0.5, 3)), ((33, 23), (1, 6))])
    zarr.create_array(tmp_path / "in", data=LABELS)
    destination = tmp_path / "image/labels/new"
    write_pyramid(tmp_path / "in", destination)
    assert read_transformations(destination, "scale") == [[1, 3], [2, 6]]
    assert read_transformations(destination, "translation") == [[0.25, 0], [0.75, 1.5]]


def test_empty_chunks_are_not_stored(tmp_path):
    labels = np.zeros((64, 64), "uint32")
    labels[5, 5], labels[32:, 32:] = 1, 2
    write_pyramid(write_labels(tmp_path / "in", labels, chunks=(16, 16)), tmp_path / "out", [2])
    assert_levels(tmp_path / "out", [labels, md.downsample(labels, 2)])
    assert open_levels(tmp_path / "out")[1].nchunks_initialized == 2


@pytest.mark.parametrize(
    "naming",
    [
        {"dimension_names": ["T", "Y", "X"]},
        {"dimension_names": ["channel", "row", "column"]},
        {"zarr_format": 2, "attributes": {"_ARRAY_DIMENSIONS": ["time", "y", "x"]}},
    ],
)
def test_plain_array_time_and_channel_axes_are_not_pooled(tmp_path, naming):
    zarr.create_array(tmp_path / "a.zarr", data=np.ones((3, 8, 8), "u1"), **naming)
    (report,) = write_pyramid(tmp_path / "a.zarr", tmp_path / "b.zarr", [2])
    assert report.target.shape == (3, 4, 4)


def test_nested_level_as_source_is_rejected(tmp_path):
    multiscales = [{"datasets": [{"path": "scale0/image"}]}]
    image = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"multiscales": multiscales}})
    image.create_array("scale0/image", data=np.ones((8, 8), "u1"))
    with pytest.raises(ValueError, match="is one level"):
        write_pyramid(tmp_path / "a.zarr/scale0/image", tmp_path / "b.zarr", [2])


def test_symlinked_level_as_source_is_rejected(tmp_path):
    image = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"multiscales": [{"datasets": []}]}})
    zarr.create_array(tmp_path / "elsewhere", data=np.ones((8, 8), "u1"))
    (image.store.root / "0").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ValueError, match="is one level"):
        write_pyramid(tmp_path / "a.zarr/0", tmp_path / "b.zarr", [2])


@pytest.mark.parametrize(
    ("spacing", "expected"),
    [
        ((1, 1, 1), [(2, 2, 2), (4, 4, 4)]),
        ((40, 4, 4), [(1, 2, 2), (1, 4, 4), (1, 8, 8), (2, 16, 16), (4, 32, 32)]),
        ((1.3, 1, 1), [(2, 2, 2), (4, 4, 4)]),
    ],
)
def test_default_levels_make_voxels_near_isotropic(tmp_path, spacing, expected):
    shape, attributes = (32, 32, 32), {"voxel_size": spacing}
    zarr.create_array(tmp_path / "in", shape=shape, dtype="u1", chunks=(8, 8, 8), attributes=attributes)
    assert [report.grid.factors for report in write_pyramid(tmp_path / "in", tmp_path / "out")] == expected


def test_default_objective_preserves_area_on_crowded_level(tmp_path):
    nuclei = np.zeros((128, 128), "u2")
    nuclei[::4, ::4] = nuclei[1::4, ::4] = np.arange(1, 1025).reshape(32, 32)
    (report,) = write_pyramid(nuclei, tmp_path / "out", [8])
    assert (report.preserve, np.count_nonzero(report.target.compute())) == ("area", 32)
    assert (report.lower_bound, report.n_given_up, report._foreground_areas) == (768, 224, (2048, 2048))
    (report,) = write_pyramid(nuclei, tmp_path / "all", [8], preserve="regions")
    assert (report.preserve, report.n_changed, report.n_given_up) == ("regions", 256, 0)
    (report,) = write_pyramid(nuclei, tmp_path / "limited", [8], max_changed=0.05)
    assert (report.preserve, report.n_changed, report.n_given_up) == ("regions", 13, 243)


@pytest.mark.parametrize("options", [{}, {"background": (1, 2), "ignore": 0}, {"background": None}])
def test_foreground_areas_sum_over_blocks_and_maps(tmp_path, monkeypatch, options):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500)
    labels = generate_speckled_labels((2, 45, 52)) % 5
    source = zarr.create_array(tmp_path / "in", data=labels, chunks=(1, 8, 8), dimension_names=list("tyx"))
    excluded = {(): [0], ("background",): []}.get(tuple(options), [0, 1, 2])
    for report in write_pyramid(source, tmp_path / "out", [2, 3, 7], **options):
        covered = np.isin(report.target.compute(), excluded, invert=True) * report.grid.cell_sizes()
        assert report._foreground_areas == (np.isin(labels, excluded, invert=True).sum(), covered.sum())


def test_default_factors_are_equal_in_each_format(tmp_path):
    labels = np.zeros((700, 4200), "u1")
    expected = choose_default_factors(labels.shape, (2, 1))
    assert expected == [(1, 2), (2, 4), (4, 8)]
    for name in ("out.zarr", "out.precomputed"):
        reports = write_pyramid(labels, tmp_path / name, spacing=(2, 1))
        assert [report.grid.factors for report in reports] == expected


def test_shards_are_kept(tmp_path):
    zarr.create_array(
        tmp_path / "in", data=generate_speckled_labels((200, 150)), chunks=(8, 8), shards=(64, 48)
    )
    write_pyramid(tmp_path / "in", tmp_path / "out", [2, 8])
    assert [level.shards for level in open_levels(tmp_path / "out")] == [(64, 48), (64, 48), (32, 24)]
    assert_levels(
        tmp_path / "out",
        [
            generate_speckled_labels((200, 150)),
            *md.pyramid(generate_speckled_labels((200, 150)), [2, 8], **STORE_DEFAULTS),
        ],
    )


def test_all_levels_have_one_key_layout(tmp_path):
    zarr.create_array(tmp_path / "in", data=LABELS, chunks=(16, 16), zarr_format=2)
    assert (tmp_path / "in/0.0").exists()
    write_pyramid(tmp_path / "in", tmp_path / "out", [2])
    assert [level.metadata.dimension_separator for level in open_levels(tmp_path / "out")] == ["/", "/"]
    assert_levels(tmp_path / "out", [LABELS, md.downsample(LABELS, 2, **STORE_DEFAULTS)])


@pytest.mark.parametrize("source_chunks", [(1, 40, 48), (40, 40, 1)])
def test_blocks_stay_small_when_chunks_are_slices(tmp_path, monkeypatch, source_chunks):
    labels, reads, read = generate_speckled_labels((40, 40, 48)), [], Reader.__getitem__
    zarr.create_array(tmp_path / "in", data=labels, chunks=source_chunks)
    monkeypatch.setattr(blocks, "MAX_BLOCK_BYTES", limit := labels.nbytes // 8)
    monkeypatch.setattr(copying, "MAX_RECHUNKED_SIDE", 16)

    def record_read(reader, box):
        reads.append((reader.chunks, read(reader, box)))
        return reads[-1][1]

    monkeypatch.setattr(Reader, "__getitem__", record_read)
    write_pyramid(tmp_path / "in", tmp_path / "out", [2, 16])
    assert max(pixels.nbytes for _, pixels in reads) <= limit
    assert sum(pixels.size for chunks, pixels in reads if chunks == source_chunks) == labels.size
    assert_levels(tmp_path / "out", [labels, *md.pyramid(labels, [2, 16], **STORE_DEFAULTS)])


@for_each_version
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_consolidated_metadata_of_all_ancestors_is_updated(tmp_path, version):
    plate = write_plate(tmp_path / "plate", LABELS, version)
    groups = [plate, plate / "A/1", plate / "A/1/0"]
    for group in groups:
        zarr.consolidate_metadata(group)
    write_pyramid(plate / "A/1/0/labels/cells", plate / "A/1/0/labels/exact/0")
    for group in groups:
        image = zarr.open_group(group, use_consolidated=True)
        labels = image[(groups[2] / "labels").relative_to(group).as_posix()]
        assert labels.attrs.get("ome", labels.attrs)["labels"] == ["cells", "exact/0"]
        np.testing.assert_array_equal(
            labels["exact"]["0"]["1"][...], md.downsample(LABELS, 2, **STORE_DEFAULTS)
        )


@for_each_version
def test_single_level_parent_gives_default_factors(tmp_path, version):
    source = write_image_with_labels(tmp_path / "image", LABELS, version, [(LABELS.shape, (1, 1))])
    write_pyramid(source, source.with_name("exact"))
    assert_levels(source.with_name("exact"), [LABELS, md.downsample(LABELS, 2, **STORE_DEFAULTS)])


def test_label_image_inherits_version_of_parent(tmp_path):
    write_image_with_labels(tmp_path / "image", LABELS, "0.5", [(LABELS.shape, (1, 1)), ((17, 23), (2, 2))])
    write_pyramid(write_labels(tmp_path / "old", LABELS, "0.4"), destination := tmp_path / "image/labels/new")
    assert (
        read_ome_attributes(destination)["version"],
        read_ome_attributes(destination)["image-label"]["colors"],
    ) == ("0.5", COLORS)
    assert_levels(destination, [LABELS, md.downsample(LABELS, 2, **STORE_DEFAULTS)])
