"""Time `md.io.read` and `md.io.write` relative to each format's library. The overhead is validation.

Run `python -m benches.scripts.files`.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import nrrd
import numpy as np
import SimpleITK as sitk
import tifffile
from PIL import Image

import matchdown as md
from benches.common import maps
from benches.common.measure import measure_best_times, print_table

PEERS = {
    "png": (lambda path: np.asarray(Image.open(path)), lambda path, array: Image.fromarray(array).save(path)),
    "tif": (tifffile.imread, partial(tifffile.imwrite, compression="zlib")),
    "nii.gz": (
        lambda path: np.asarray(nibabel.load(path).dataobj),
        lambda path, array: nibabel.Nifti1Image(array, np.eye(4)).to_filename(path),
    ),
    "mgz": (
        lambda path: np.asarray(nibabel.load(path).dataobj),
        lambda path, array: nibabel.MGHImage(array, np.eye(4)).to_filename(path),
    ),
    "nrrd": (lambda path: nrrd.read(path)[0], partial(nrrd.write, compression_level=1)),
    "mha": (
        lambda path: sitk.GetArrayFromImage(sitk.ReadImage(path)),
        lambda path, array: sitk.WriteImage(sitk.GetImageFromArray(array), path, True, 1),
    ),
    "npy": (np.load, np.save),
}


def iter_rows(directory):
    """Yield timings for 8-bit maps with many ids, which trigger the antialiasing check."""
    tiles = {2: maps.make_blobs((260, 340), 120, 12), 3: maps.make_blobs((40, 70, 66), 150, 8)}
    for extension, (read, write) in PEERS.items():
        tile = tiles[2 if extension == "png" else 3].astype(np.uint8)
        path = f"{directory}/a.{extension}"
        for repeats in (1, 3, 11) if tile.ndim == 2 else (1, 2, 5):
            labels = np.tile(tile, (repeats,) * tile.ndim)
            file = md.io.LabelFile(labels, spacing=(0.5,) * labels.ndim)
            write_call = partial(md.io.write, path, file, overwrite=True)
            write_seconds = measure_best_times(write_call, partial(write, path, labels), budget=0.4)
            assert np.array_equal(md.io.read(path).labels, labels)
            read_seconds = measure_best_times(partial(md.io.read, path), partial(read, path), budget=0.4)
            yield (
                extension,
                labels.shape,
                *[
                    value
                    for seconds, peer_seconds in (read_seconds, write_seconds)
                    for value in (1e3 * seconds, seconds / peer_seconds)
                ],
            )


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        headings = ["Format", "Shape", "Read, ms", "Over the library", "Write, ms", "Over the library"]
        print_table("Label files", headings, iter_rows(Path(directory)))
