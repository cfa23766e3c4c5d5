"""PyTorch tensors."""

import sys
from collections.abc import Mapping
from typing import Any, override

from ..._extras import is_instance
from ..._typing import Array
from .protocol import ArrayBackend, AxisMetadata


class TorchBackend(ArrayBackend):
    @override
    def can_handle(self, value: Any) -> bool:
        return is_instance(value, "torch", "Tensor")

    @override
    def get_axis_metadata(self, array: Any) -> AxisMetadata:
        return "tensor"

    @override
    def to_numpy(self, array: Any, name: str) -> Array:
        torch = sys.modules["torch"]
        if array.is_floating_point() and array.dtype not in (torch.float16, torch.float32, torch.float64):
            array = array.float()  # NumPy lacks bfloat16 and the 8-bit floats, which float32 represents.
        converted: Array = array.numpy(force=True)
        return converted

    @override
    def wrap(self, original: Any, result: Any, positions: Mapping[int, Array], dtype: str | None) -> Any:
        torch = sys.modules["torch"]
        tensor_dtype = getattr(torch, dtype) if dtype else original.dtype
        tensor = torch.from_numpy(result).to(original.device, tensor_dtype)
        if type(original) in (torch.Tensor, torch.nn.Parameter):
            return tensor
        # torchvision's transforms distinguish a mask from an image only by its subclass.
        return tensor.as_subclass(type(original))
