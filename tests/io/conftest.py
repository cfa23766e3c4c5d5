import numpy as np
import pytest

import matchdown as md


@pytest.fixture
def ids():
    """A function that takes a shape and a dtype, and returns a seeded map of blocks and specks."""

    def make(shape=(21, 30), dtype="u1", highest=200):
        rng = np.random.default_rng(0)
        blocks = rng.integers(0, highest, [-(-n // 3) for n in shape])
        labels = blocks[np.ix_(*[np.arange(n) // 3 for n in shape])]
        labels.flat[rng.integers(0, labels.size, 9)] = highest
        return labels.astype(dtype)

    return make


@pytest.fixture
def downsample_file(tmp_path):
    """A function that downsamples a file, and returns the path that it wrote and the target."""

    def run(path, factor=None, *, shape=None, name=None, **reading):
        source, out = md.io.read(path, **reading), tmp_path / "out" / (name or path.name)
        target = md.downsample(source.labels, factor, shape=shape, axes=source.axes)
        md.io.write(out, source.with_target(target, factor, shape=shape), overwrite=True)
        return out, target

    return run
