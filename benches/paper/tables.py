"""Print the label-level tables of Zhang, Ou and Choi (2026) as Markdown. See docs/paper.md."""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from benches.paper.evaluation import data, timing
from benches.paper.evaluation.layout import DETAIL_FACTOR, FACTORS, TABLES, Table, TableEntry
from benches.paper.evaluation.published import PUBLISHED
from benches.paper.evaluation.scores import MEASURES, Run, Score, compute_scores
from matchdown.plot import loss_by_area

TABLE_NAMES = [*TABLES, "time"]
PLOTTED_METHODS = ("strided", "nearest_exact", "majority", "max_pool", "greedy_rescue", "background=0")
MAX_TIMED_MAPS = 20


def parse_arguments() -> tuple[argparse.Namespace, list[data.Dataset]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a dataset, or a directory of datasets")
    parser.add_argument(
        "--tables", nargs="+", choices=TABLE_NAMES, default=TABLE_NAMES, help="by default all"
    )
    parser.add_argument("--plots", type=Path, help="the output directory for plots of loss by area")
    arguments = parser.parse_args()
    if not (datasets := list(data.find_datasets(arguments.data)) if arguments.data.is_dir() else []):
        parser.error(
            f"{arguments.data} contains no dataset: expected label files in labels/ or panoptic*.json"
        )
    return arguments, datasets


def format_markdown_table(title: str, rows: dict[str, dict[str, str]]) -> str:
    headings = list(next(iter(rows.values())))
    lines = [["", *headings], ["---", *["---:"] * len(headings)]]
    lines += [[name, *row.values()] for name, row in rows.items()]
    return "\n".join([f"### {title}", "", *[f"| {' | '.join(line)} |" for line in lines], ""])


def format_score_tables(tables: list[Table], scores: dict[Run, Score], published: dict) -> Iterator[str]:
    """Yield each table with the `published` values in brackets, then the number reproduced."""
    reproduced: dict[TableEntry, bool] = {}

    def format_entry(entry: TableEntry) -> str:
        measure, digits = MEASURES[entry.measure]
        value = measure(scores[entry.method, entry.factor])
        if published_value := published.get(entry.measure, {}).get((entry.method, entry.factor)):
            formatted_value = f"{value:.{len(published_value.partition('.')[2])}f}"
            reproduced[entry] = formatted_value == published_value
            return f"{formatted_value} [{published_value}]"
        return "-" if math.isnan(value) else f"{value:.{digits}f}"

    for title, rows in tables:
        yield format_markdown_table(
            title, {name: {key: format_entry(row[key]) for key in row} for name, row in rows.items()}
        )
    if reproduced:
        yield f"{sum(reproduced.values())} of {len(reproduced)} published values are reproduced exactly.\n"


def format_time_table(dataset: data.Dataset) -> str:
    samples = [read() for read in dataset.readers[:: math.ceil(len(dataset.readers) / MAX_TIMED_MAPS)]]
    times = {f"f={factor}": timing.measure_seconds(samples, factor) for factor in FACTORS}
    rows = {
        name: {key: f"{seconds[name] / seconds['majority']:.2f}" for key, seconds in times.items()}
        for name in times[f"f={DETAIL_FACTOR}"]
    }
    rows["majority, ms a map"] = {key: f"{1000 * seconds['majority']:.3f}" for key, seconds in times.items()}
    return format_markdown_table("Run time over that of majority pooling", rows)


def plot_loss(dataset: data.Dataset, scores: dict[Run, Score], output_directory: Path) -> None:
    names = {"matchdown" if method == "background=0" else method: method for method in PLOTTED_METHODS}
    ax = loss_by_area({name: scores[method, DETAIL_FACTOR].totals for name, method in names.items()})
    ax.set_title(f"{dataset.name}, f={DETAIL_FACTOR}", parse_math=False)
    output_directory.mkdir(parents=True, exist_ok=True)
    ax.figure.savefig(output_directory / f"loss-{dataset.name}.png", dpi=110)


def main() -> None:
    arguments, datasets = parse_arguments()
    tables = [table for name, table in TABLES.items() if name in arguments.tables]
    runs = [(entry.method, entry.factor) for table in tables for entry in table.list_entries()]
    runs += [(method, DETAIL_FACTOR) for method in PLOTTED_METHODS if arguments.plots]
    for dataset in datasets:
        print(f"## {dataset.name}, {len(dataset.readers)} maps\n", flush=True)
        readers = tqdm(dataset.readers if runs else [], unit="map", leave=False, disable=None)
        scores = compute_scores((read() for read in readers), runs)
        for text in format_score_tables(tables, scores, PUBLISHED.get(dataset.name, {})):
            print(text)
        if "time" in arguments.tables:
            print(format_time_table(dataset))
        if arguments.plots:
            plot_loss(dataset, scores, arguments.plots)


if __name__ == "__main__":
    main()
