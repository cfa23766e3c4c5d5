"""`resample` on the images of SimpleITK and MONAI, and the adapters for MONAI, TorchIO and nnU-Net."""

import doctest
import importlib
import inspect
import pickle
from unittest import mock

import nibabel
import numpy as np
import pytest
import SimpleITK
import torch
import torchio
from scipy.spatial.transform import Rotation

import matchdown as md
from matchdown.adapters import torchio as torchio_adapters

# MONAI 1.6 decorates a class with `torch.jit.interface`, which PyTorch 2.16 has dropped.
with mock.patch.object(torch.jit, "interface", lambda cls: cls, create=True):
    from monai import transforms
    from monai.data import MetaTensor

    from matchdown.adapters import monai as monai_adapters

ALL_LABELS = list(range(8))


def make_rotated_affine(spacing, degrees, origin):
    return nibabel.affines.from_matvec(
        Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing, origin
    )


AFFINE = make_rotated_affine((-1, 1, 1.2), (10, 0, 5), (20, -14, -9))
OBLIQUE = make_rotated_affine((3, 3, 3.3), (15, 4, -3), (-32, -24, -22))


@pytest.fixture(scope="module")
def labels():
    """An off-center sphere, and a row of one-voxel objects."""
    x, y, z = np.ogrid[:41, :36, :30]
    labels = ((x - 17) ** 2 + (y - 15) ** 2 + (z - 16) ** 2 < 11**2).astype(np.int16)
    labels[5:35:5, 31, 5] = range(2, 8)
    return labels


def compute_centroid(weights):
    return np.tensordot(np.indices(weights.shape), weights / weights.sum(), weights.ndim)


def assert_aligned(image, label):
    assert (
        np.abs(compute_centroid(np.asarray(image, float)) - compute_centroid(np.asarray(label) == 1)).max()
        < 0.2
    )


@pytest.mark.parametrize("grid", ["spacing", "like"])
def test_resample_agrees_across_image_types(labels, grid, tmp_path):
    source = tmp_path / "source.nii"
    like = tmp_path / "like.nii"
    nibabel.save(nibabel.Nifti1Image(labels, AFFINE), source)
    nibabel.save(nibabel.Nifti1Image(np.zeros((22, 22, 20), np.uint8), OBLIQUE), like)

    def resample_with(read):
        return md.resample(read(source), **{grid: read(like) if grid == "like" else (2.4, 0.7, 3)})

    expected = resample_with(nibabel.load)
    assert np.unique(expected.dataobj).tolist() == ALL_LABELS
    SimpleITK.WriteImage(resample_with(SimpleITK.ReadImage), tmp_path / "itk.nii")
    itk = nibabel.load(tmp_path / "itk.nii")
    results = [(itk.dataobj, itk.affine)]
    for channel_first in False, True:
        tensor = resample_with(transforms.LoadImage(ensure_channel_first=channel_first))
        assert (type(tensor), tensor.dtype, tensor.ndim) == (MetaTensor, torch.float32, 3 + channel_first)
        results.append((tensor.numpy().squeeze(), tensor.affine))
    for array, affine in results:
        np.testing.assert_array_equal(array, expected.dataobj)
        np.testing.assert_allclose(affine, expected.affine, atol=1e-4)


def test_upsampling_equals_simpleitk_nearest(labels):
    image = SimpleITK.GetImageFromArray(labels)
    like = SimpleITK.Image((70, 90, 80), SimpleITK.sitkUInt8)
    like.SetSpacing((0.5, 0.45, 0.55))
    like.SetDirection(make_rotated_affine(1, (15, 4, -3), (0, 0, 0))[:3, :3].ravel())
    expected = SimpleITK.Resample(image, like, interpolator=SimpleITK.sitkNearestNeighbor)
    target = md.resample(image, like=like)
    assert target.IsSameImageGeometryAs(expected)
    np.testing.assert_array_equal(*map(SimpleITK.GetArrayFromImage, (target, expected)))


def test_simpleitk_vector_image_keeps_components(labels):
    colors = np.uint8([[0, 0, 0], [9, 1, 1], *np.eye(6, 3) + np.arange(2, 8)[:, None]])[labels.max(axis=2)]
    target = md.resample(SimpleITK.GetImageFromArray(colors, isVector=True), spacing=2.5, channel_axis=-1)
    assert (target.GetSize(), target.GetNumberOfComponentsPerPixel()) == ((15, 17), 3)
    assert len(np.unique(SimpleITK.GetArrayFromImage(target).reshape(-1, 3), axis=0)) == 8


def test_ambiguous_metatensor_is_rejected(labels):
    with pytest.raises(ValueError, match="a volume or the channels"):
        md.resample(MetaTensor(labels), spacing=2)
    assert md.resample(MetaTensor(labels[:1]), spacing=2.5).shape == (1, 15, 12)
    assert md.resample(MetaTensor(labels, torch.eye(3)), spacing=2.5).shape == (41, 15, 12)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments", "mode"),
    [
        ("Spacingd", {"pixdim": 2}, ("bilinear", "nearest")),
        ("Spacingd", {"pixdim": (2.4, 0.7, 3), "diagonal": True}, ("bilinear", "nearest")),
        ("Spacingd", {"pixdim": 2.4, "align_corners": True, "scale_extent": True}, (1, 0)),
        ("Resized", {"spatial_size": (15, 50, -1)}, ("trilinear", "nearest")),
        ("Resized", {"spatial_size": 17, "size_mode": "longest"}, ("trilinear", "nearest-exact")),
    ],
)
def test_monai_changes_only_label(labels, name, arguments, mode, lazy):
    keys = ("image", "label")
    results = []
    for module in transforms, monai_adapters:
        flip = transforms.Flipd(keys, 0)
        transform = getattr(module, name)(keys, **arguments, mode=mode)
        steps = [flip, transform, transforms.Flipd(keys, 1)]
        pipeline = pickle.loads(
            pickle.dumps(transforms.Compose(steps, lazy=lazy and module is monai_adapters))
        )
        arrays = np.float32(labels == 1), labels
        results.append(
            pipeline({key: MetaTensor(array[None], AFFINE) for key, array in zip(keys, arrays, strict=True)})
        )
    original, adapted = results
    torch.testing.assert_close(adapted["image"].as_tensor(), original["image"].as_tensor())
    torch.testing.assert_close(adapted["label"].affine, original["label"].affine)
    assert (adapted["label"].shape, adapted["label"].dtype) == (
        original["label"].shape,
        original["label"].dtype,
    )
    assert adapted["label"].unique().tolist() == ALL_LABELS != original["label"].unique().tolist()
    assert_aligned(adapted["image"][0], adapted["label"][0])
    if not lazy:
        restored = pipeline.inverse(adapted)["label"]
        assert restored.shape[1:] == labels.shape
        assert (restored[0].numpy() == labels).mean() > 0.96


def test_monai_preserves_one_hot_encoding(labels):
    one_hot = MetaTensor(np.float32(labels == np.arange(8)[:, None, None, None]), AFFINE)
    target = monai_adapters.Spacingd("label", 2.4, mode="nearest")({"label": one_hot})["label"]
    assert (target.sum(0) == 1).all()
    assert target.argmax(0).unique().tolist() == ALL_LABELS


def test_monai_rejects_unsupported_mode_and_recompute_affine(labels):
    with pytest.raises(ValueError, match='mode must be "nearest"'):
        monai_adapters.Spacingd("label", 2)
    with pytest.raises(ValueError, match="recompute_affine"):
        monai_adapters.Spacingd("label", 2, mode="nearest", recompute_affine=True)(
            {"label": MetaTensor(labels[None])}
        )


@pytest.mark.parametrize(
    "arguments",
    [
        {"target": 2.4},
        {"target": (2, 0.7, 3)},
        {"target": "fmri"},
        {"target": ((22, 22, 20), OBLIQUE), "pre_affine_name": "to_template"},
    ],
)
def test_torchio_changes_only_label_map(labels, arguments):
    geometry = {"affine": AFFINE, "to_template": make_rotated_affine(1, (0, 0, 4), (1, 2, 0))}
    subject = torchio.Subject(
        image=torchio.ScalarImage(tensor=np.float32(labels == 1)[None], **geometry),
        label=torchio.LabelMap(tensor=labels[None], **geometry),
        fmri=torchio.ScalarImage(tensor=torch.zeros(1, 22, 22, 20), affine=OBLIQUE),
    )
    original, adapted = (
        pickle.loads(pickle.dumps(module.Resample(**arguments)))(subject)
        for module in (torchio, torchio_adapters)
    )
    assert torch.equal(adapted.image.data, original.image.data)
    np.testing.assert_array_equal(adapted.label.affine, original.label.affine)
    assert (adapted.label.shape, adapted.label.data.dtype) == (
        original.label.shape,
        original.label.data.dtype,
    )
    assert adapted.label.data.unique().tolist() == ALL_LABELS != original.label.data.unique().tolist()
    assert_aligned(adapted.image.data[0], adapted.label.data[0])
    assert torchio_adapters.Resample(2, scalars_only=True)(subject).label.spatial_shape == labels.shape


def test_nnunet_loads_resampler_from_plans(labels, tmp_path, monkeypatch):
    import nnunetv2.preprocessing.resampling as resampling
    from nnunetv2.preprocessing.resampling import default_resampling, utils
    from nnunetv2.utilities.plans_handling.plans_handler import ConfigurationManager

    # nnU-Net searches only its own package directory, so redirect its `__path__` to `tmp_path`.
    directory = tmp_path / "preprocessing/resampling"
    directory.mkdir(parents=True)
    (directory / "matchdown_resampling.py").write_text(
        "from matchdown.adapters import resample_seg_to_shape\n"
    )
    monkeypatch.setattr(utils.nnunetv2, "__path__", [str(tmp_path)])
    monkeypatch.setattr(resampling, "__path__", [str(directory), *resampling.__path__])
    importlib.invalidate_caches()
    keywords = {"is_seg": True, "order": 1, "order_z": 0, "force_separate_z": None}
    plans = {
        "architecture": {},
        "resampling_fn_seg": "resample_seg_to_shape",
        "resampling_fn_seg_kwargs": keywords,
    }
    function = pickle.loads(pickle.dumps(ConfigurationManager(plans).resampling_fn_seg))

    seg = labels[None].copy()
    seg[0, -1, 0, 0] = -1
    arguments = seg, np.array([20, 18, 40]), (1, 1, 1), (2, 2, 0.75)
    original = default_resampling.resample_data_or_seg_to_shape(*arguments, **keywords)
    adapted = function(*arguments)
    assert (adapted.shape, adapted.dtype) == (original.shape, original.dtype)
    assert np.unique(adapted).tolist() == ALL_LABELS != np.unique(original).tolist()
    assert_aligned(original[0] == 1, adapted[0])
    with pytest.raises(ValueError, match="is_seg"):
        function(*arguments, is_seg=False)


@pytest.mark.parametrize(
    ("shape", "spacing", "keywords"),
    [
        ((42, 36, 30), (3, 3, 3), {}),
        ((31, 19, 23), (2, 2, 2), {}),
        ((28, 24, 10), (2, 2, 2), {}),
        ((31, 19, 23), (2, 2, 7), {}),
        ((31, 19, 23), (2, 2, 7), {"force_separate_z": False}),
        ((31, 19, 23), (2, 2, 7), {"separate_z_anisotropy_threshold": 4}),
        ((31, 19, 23), (3, 2, 2), {"force_separate_z": True}),
        ((31, 19, 23), (2, 2, 2), {"order": 0}),
    ],
)
def test_nnunet_upsampling_equals_original(labels, shape, spacing, keywords):
    from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape

    seg = np.where(labels[None, ::3, ::3, ::3] == 1, np.int16([1, 2]).repeat(5), np.int16(0))
    keywords = {"is_seg": True, "order": 1, "force_separate_z": None} | keywords
    arguments = seg, shape, spacing, (1, 1, 1)
    expected = resample_data_or_seg_to_shape(*arguments, **keywords)
    target = md.adapters.resample_seg_to_shape(*arguments, **keywords)
    assert target.dtype == expected.dtype
    # nnU-Net's weights are floats, so it can resolve an exact tie differently.
    assert (target != expected).mean() < 0.001


@pytest.mark.parametrize(
    "name", ["nnUNetPlanner_torchres", "nnUNetPlannerResEncL_torchres", "nnUNetPlannerResEncL_torchres_sepz"]
)
def test_nnunet_resampler_accepts_torch_planner_keywords(labels, name):
    from nnunetv2.experiment_planning.experiment_planners.resampling import resample_with_torch

    keywords = getattr(resample_with_torch, name).determine_resampling(None)[3]
    target = md.adapters.resample_seg_to_shape(labels[None], (20, 18, 15), (1, 1, 1), (2, 2, 2), **keywords)
    assert np.unique(target).tolist() == ALL_LABELS


def test_nnunet_resampler_has_every_original_parameter():
    from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape
    from nnunetv2.preprocessing.resampling.resample_torch import resample_torch_fornnunet

    parameters = inspect.signature(md.adapters.resample_seg_to_shape).parameters
    for original in resample_data_or_seg_to_shape, resample_torch_fornnunet:
        assert inspect.signature(original).parameters.keys() <= parameters.keys()


@pytest.mark.parametrize(
    "transform",
    [
        torchio.Resample(4),
        torchio_adapters.Resample(4),
        torchio_adapters.Resample(4, matchdown_options={"background": (0, 2)}),
    ],
    ids=["original", "adapter", "adapter_with_options"],
)
def test_torchio_history_replays_same_transform(labels, transform):
    subject = torchio.Subject(label=torchio.LabelMap(tensor=labels[None]))
    result = transform(subject)
    history = result.get_composed_history()
    assert [type(step) for step in history.transforms] == [type(transform)]
    assert torch.equal(history(subject).label.data, result.label.data)


def make_medical_transforms(monai_module, torchio_module, **keywords):
    """Return functions that shrink an array of shape (1, 32, 16, 16) by a factor of 4."""
    spacing = monai_module.Spacingd("label", 4, mode="nearest", scale_extent=True, **keywords)
    resize = monai_module.Resized("label", (8, 4, 4), mode="nearest", **keywords)
    resample = torchio_module.Resample(4, **keywords)
    return [
        lambda array: spacing({"label": MetaTensor(array)})["label"].numpy(),
        lambda array: resize({"label": MetaTensor(array)})["label"].numpy(),
        lambda array: resample(torchio.LabelMap(tensor=array)).numpy(),
    ]


def test_medical_adapters_preserve_area():
    sheet = np.zeros((1, 32, 16, 16), np.int16)
    sheet[0, 4:28, 4:12, 5] = 1
    options = {"preserve": "area"}
    for transform in make_medical_transforms(monai_adapters, torchio_adapters, matchdown_options=options):
        assert transform(sheet).sum() == sheet.sum() / 4**3 == 3


def test_medical_adapters_leave_fractions_to_framework():
    probabilities = np.random.default_rng(0).random((1, 32, 16, 16), np.float32)
    originals = make_medical_transforms(transforms, torchio)
    for original, adapter in zip(
        originals, make_medical_transforms(monai_adapters, torchio_adapters), strict=True
    ):
        np.testing.assert_array_equal(adapter(probabilities), original(probabilities))


@pytest.mark.parametrize("module", [monai_adapters, torchio_adapters])
def test_adapter_doctests_pass(module):
    failed, attempted = doctest.testmod(module)
    assert failed == 0 < attempted
