"""Images with a position in space. `protocol` defines an adapter, and `registry` lists one for each type.

No adapter imports its library: a caller who passes an image has already imported it.
"""

from .protocol import ImageAdapter
from .registry import adapt_image

__all__ = ["ImageAdapter", "adapt_image"]
