"""Segment the Hubble eXtreme Deep Field (NASA, public domain), which scikit-image bundles.

A threshold finds the galaxies, and each gets an id. Most are only a few pixels wide.
"""

import argparse
from pathlib import Path

import numpy as np
from skimage import color, data, filters

import matchdown as md


def segment_galaxies():
    brightness = filters.gaussian(color.rgb2gray(data.hubble_deep_field()), 1.5)
    return md.label_regions(brightness > 0.16).astype(np.uint16)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=Path, required=True, help="where to write the label map")
    md.io.write(parser.parse_args().labels, md.io.LabelFile(segment_galaxies()), overwrite=True)


if __name__ == "__main__":
    main()
