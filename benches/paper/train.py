"""Train both heads on each target, and score them on held-out images. See docs/training.md.

Each network's predictions are saved in the output directory as it finishes. The same command resumes
a stopped run, or prints the table of a finished one again.
"""

import argparse
import json
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

from benches.paper.tables import format_markdown_table
from benches.paper.training.data import FOLD_COUNT, TARGETS, CropDataset, read_samples, split_fold
from benches.paper.training.heads import HEADS
from benches.paper.training.network import SCHEDULES, STRIDES, Network, fit, predict
from benches.paper.training.scores import PUBLISHED, score_folds, summarize_scores


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with images/ and labels/")
    parser.add_argument("output", type=Path, help="a directory for the predictions")
    parser.add_argument("--schedule", choices=SCHEDULES, default="reduced")
    parser.add_argument("--factor", type=int, choices=STRIDES, default=16, help="the network's stride")
    parser.add_argument("--seed", type=int, default=0, help="fold k trains with this seed plus k")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--bfloat16", action="store_true", help="faster, but only where the hardware has it")
    parser.add_argument("--workers", type=int, default=0, help="processes that make crops")
    return parser.parse_args()


def prepare_output_directory(output_directory, settings):
    """Create `output_directory`, and exit if it contains a run with different `settings`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    settings_path = output_directory / "settings.json"
    if not settings_path.exists():
        settings_path.write_text(json.dumps(settings))
    elif (saved_settings := json.loads(settings_path.read_bytes())) != settings:
        differing_keys = ", ".join(key for key in settings if saved_settings.get(key) != settings[key])
        sys.exit(f"{output_directory} contains a run with different {differing_keys}: use another directory")


class Encoder:
    """Converts a crop's labels to a head's targets. It is a class so that workers can unpickle it."""

    def __init__(self, head, target):
        self.head = head
        self.downsample = TARGETS[target]

    def __call__(self, labels):
        return self.head.encode(labels, self.downsample(labels, self.head.factor))


def train_fold(path, samples, fold, head, target, arguments):
    """Train one network, and save its predictions for the fold's held-out images."""
    schedule = SCHEDULES[arguments.schedule]
    seed = arguments.seed + fold
    device = arguments.device
    training_samples, held_out = split_fold(samples, fold)
    torch.manual_seed(seed)
    network = Network(head.factor, head.channels, arguments.bfloat16)
    network.to(device, memory_format=torch.channels_last)
    crops = CropDataset(
        training_samples, schedule.crop, schedule.iterations * schedule.batch, seed, Encoder(head, target)
    )
    batches = DataLoader(crops, schedule.batch, num_workers=arguments.workers)
    start = time.process_time()
    for iteration, loss in fit(network, head, batches, schedule, device):
        seconds = time.process_time() - start
        print(f"{path.stem}: iteration {iteration}, loss {loss:.4f}, {seconds:.0f} CPU s", file=sys.stderr)
    temporary_path = path.with_suffix(".part")
    with temporary_path.open("wb") as file:
        np.savez(file, **{name: predict(network, head, image, device) for name, image, _ in held_out})
    temporary_path.replace(path)


def main():
    arguments = parse_arguments()
    heads = {name: head(arguments.factor) for name, head in HEADS.items()}
    paths = {
        (head, target): [arguments.output / f"{head}_{target}_{fold}.npz" for fold in range(FOLD_COUNT)]
        for head, target in product(heads, TARGETS)
    }
    samples = read_samples(arguments.data)
    settings = {key: vars(arguments)[key] for key in ("factor", "seed", "bfloat16")}
    images = [sample.name for sample in samples]
    prepare_output_directory(
        arguments.output, settings | SCHEDULES[arguments.schedule]._asdict() | {"images": images}
    )
    for fold, (head, target) in product(range(FOLD_COUNT), paths):
        if not (path := paths[head, target][fold]).exists():
            train_fold(path, samples, fold, heads[head], target, arguments)
    for name, head in heads.items():
        rows = {
            target: summarize_scores(*score_folds(head, samples, paths[name, target]))
            | {"Paper (BBBC039, f=16)": PUBLISHED[name, target]}
            for target in TARGETS
        }
        print(
            format_markdown_table(
                f"The {name} head, f={arguments.factor}, {arguments.schedule} schedule", rows
            )
        )


if __name__ == "__main__":
    main()
