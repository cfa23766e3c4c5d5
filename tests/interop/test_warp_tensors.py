"""`warp` on PyTorch tensors."""

import numpy as np
import pytest
import torch

import matchdown as md


@pytest.mark.parametrize("shape", [(20, 30), (2, 1, 20, 30), (6, 20, 30)])
@pytest.mark.parametrize("form", ["matrix", "field"])
def test_tensor_target_equals_array_target(form, shape):
    labels = np.random.default_rng(0).integers(0, 4, shape)
    transform = np.array([[2, 0.5, -1], [-0.5, 2, 4]], np.float32)
    if form == "field":
        transform = np.tensordot(transform, [*np.indices((9, 13)), np.ones((9, 13))], 1)
    target = md.warp(torch.from_numpy(labels), torch.from_numpy(transform), (9, 13))
    assert target.dtype == torch.int64
    np.testing.assert_array_equal(target.numpy(), md.warp(labels, transform, (9, 13)))
