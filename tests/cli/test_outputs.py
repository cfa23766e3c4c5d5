import errno
import json
import os
from pathlib import Path

import pytest

from matchdown.cli._batch import writer
from matchdown.cli._batch.manifest import MANIFEST_NAME


@pytest.fixture(autouse=True)
def _input_files(save_labels):
    for name in "abc":
        save_labels(f"in/{name}.png")


def test_different_output_requires_overwrite(run_cli, read_tree):
    run_cli("downsample in out --factor 2")
    before = read_tree("out")
    assert run_cli("downsample in out --factor 4", 1).stderr.count("pass --overwrite") == 3
    assert read_tree("out") == before
    run_cli("downsample in out --factor 4 --overwrite")
    run_cli("downsample in fresh --factor 4")
    assert read_tree("out") == read_tree("fresh")


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(
    "paths", ["in in", "in ./in/../in/", "in/a.png in/a.png", "in/a.png in", "in linked"]
)
def test_overwrite_never_replaces_input(run_cli, read_tree, paths, link):
    Path("linked").mkdir()
    link(Path("linked/a.png"), Path("in/b.png").absolute())
    before = read_tree("in")
    assert "never replaced" in run_cli(f"downsample {paths} --factor 2 --overwrite", 1).stderr
    assert read_tree("in") == before


def test_outputs_inside_input_directory_are_never_replaced(run_cli, read_tree):
    for _ in range(2):
        run_cli("downsample in in/small --factor 2")
    before = read_tree("in")
    assert len(before.keys() - {"small/.matchdown-targets"}) == 6
    assert "input directory" in run_cli("downsample in in/small --factor 4 --overwrite", 1).stderr
    assert read_tree("in") | {f"small/{MANIFEST_NAME}": b""} == before | {f"small/{MANIFEST_NAME}": b""}


def test_search_follows_directory_symlinks_once(run_cli, save_labels, read_tree):
    save_labels("elsewhere/d.png")
    Path("in/more").symlink_to("../elsewhere")
    Path("elsewhere/loop").symlink_to("../in")
    run_cli("downsample in out --factor 2")
    assert sorted(read_tree("out")) == ["a.png", "b.png", "c.png", "more/d.png"]


@pytest.mark.parametrize("flags", ["", "--glob b.png"])
def test_overwrite_never_replaces_symlinked_source(run_cli, save_labels, read_tree, flags):
    save_labels("real/b.png")
    Path("in/more").symlink_to("../real")
    before = read_tree("real")
    assert "real: contains inputs" in run_cli(f"downsample in real --factor 2 --overwrite {flags}", 1).stderr
    assert read_tree("real") == before


def test_overwrite_never_replaces_unmatched_symlinked_input(run_cli, save_labels, read_tree):
    save_labels("real/a.png")
    Path("in/other.png").symlink_to("../real/a.png")
    before = read_tree("real")
    assert "is an input" in run_cli("downsample in real --factor 2 --overwrite --glob a.png", 1).stderr
    assert read_tree("real") == before


def test_search_skips_symlinked_targets(run_cli, read_tree):
    Path("out").mkdir()
    Path("in/more").symlink_to("../out")
    for _ in range(2):
        run_cli("downsample in out --factor 2")
    assert sorted(read_tree("out")) == [MANIFEST_NAME, "a.png", "b.png", "c.png"]


@pytest.mark.parametrize(
    "command_line", ["downsample in in/4 --factor 4 --glob a.png", "pyramid in in --factors 2 4"]
)
def test_output_directory_is_rejected_if_it_contains_inputs(run_cli, save_labels, read_tree, command_line):
    save_labels("in/4/deep/val.png")
    before = read_tree("in")
    assert "contains inputs, such as val.png" in run_cli(command_line, 1).stderr
    assert read_tree("in") == before


def test_search_includes_siblings_of_level_directories(run_cli, save_labels):
    save_labels("in/val/d.png")
    for _ in range(2):
        assert len(run_cli("pyramid in in/val --factors 2 --json").json["levels"][0]["files"]) == 4


def test_symlink_loop_does_not_stop_batch(run_cli, read_tree):
    for name in ("loop", "loop.png"):
        Path("in", name).symlink_to(name)
    result = run_cli("downsample in out --factor 2 --json", 1).json
    assert [failure["file"] for failure in result["failed"]] == [str(Path("in/loop.png"))]
    assert sorted(read_tree("out")) == ["a.png", "b.png", "c.png"]


def test_concurrent_output_is_not_overwritten(run_cli, monkeypatch):
    def write_after_concurrent_run(path, content, write=writer.write_atomically, **options):
        path.write_bytes(b"concurrent output" if path.name == "a.png" else content)
        write(path, content, **options)

    monkeypatch.setattr(writer, "write_atomically", write_after_concurrent_run)
    (error_line,) = run_cli("downsample in out --factor 2", 1).stderr.splitlines()
    assert "a.png: exists with other content" in error_line
    assert Path("out/a.png").read_bytes() == b"concurrent output"


def test_full_disk_is_reported_once(run_cli, monkeypatch):
    def raise_no_space(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(writer, "write_atomically", raise_no_space)
    error = run_cli("downsample in out --factor 2", 1).stderr
    assert error == f"Error: {Path('out/a.png')}: {os.strerror(errno.ENOSPC)}\n"


@pytest.mark.parametrize(
    "command_line",
    [
        "downsample in s3://b/x --factor 2",
        "downsample in/a.png gs://b/x.png --factor 2",
        "pyramid in/a.png s3://b/x.ome.tif --factors 2",
        "compare in --factor 2 --report s3://b/x.html",
    ],
)
def test_output_rejects_url(run_cli, command_line):
    assert "is a URL" in run_cli(command_line, 2).stderr
    assert list(Path().iterdir()) == [Path("in")]


@pytest.mark.parametrize("output_name", ["x.tif", "x.zarr"])
def test_output_directory_with_extension_requires_trailing_slash(run_cli, output_name):
    assert "names a file" in run_cli(f"downsample in {output_name} --factor 2", 2).stderr
    run_cli(f"downsample in {output_name}/ --factor 2")


@pytest.fixture
def run_until_write(run_cli, monkeypatch):
    """Return a function that runs `command_line`, and interrupts it before it writes `interrupted_path`."""

    def run_and_interrupt(command_line, interrupted_path):
        interrupted_writes = []

        def write(path, *arguments, write=writer.write_atomically, **options):
            if interrupted_writes or path == Path(interrupted_path):
                interrupted_writes.append(path)
                raise KeyboardInterrupt
            write(path, *arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(writer, "write_atomically", write)
            run_cli(f"{command_line} --jobs 1", 1)

    return run_and_interrupt


@pytest.mark.parametrize(("flag", "count_key"), [("", "n_unchanged"), ("--resume", "n_resumed")])
def test_rerun_completes_interrupted_run(run_cli, read_tree, run_until_write, flag, count_key):
    run_until_write("pyramid in out --factors 2 4", "out/4/b.png")
    assert sorted(read_tree("out")) == [
        f"2/{MANIFEST_NAME}",
        "2/a.png",
        "2/b.png",
        f"4/{MANIFEST_NAME}",
        "4/a.png",
    ]
    assert json.loads(Path("out/2", MANIFEST_NAME).read_text())["version"] == 3
    result = run_cli(f"pyramid in out --factors 2 4 --json {flag}").json
    assert (result[count_key], result["n_written"]) == (1, 2)
    run_cli("pyramid in whole --factors 2 4")
    assert read_tree("out") == read_tree("whole")
    assert len(read_tree("out")) == 6


@pytest.mark.parametrize(
    "flags", ["--factor 4", "--factor 2 --kappa 0.5", "--factor 2 --method strided", "--factor 2 --axes 1"]
)
def test_resume_rejects_different_settings(run_cli, read_tree, run_until_write, flags):
    run_until_write("downsample in out --factor 2", "out/b.png")
    before = read_tree("out")
    assert "begun with other settings" in run_cli(f"downsample in out {flags} --resume", 1).stderr
    assert read_tree("out") == before


@pytest.mark.parametrize("output_name", ["out", "in/small"])
def test_resume_verifies_outputs_without_manifest(run_cli, save_labels, read_tree, output_name):
    run_cli(f"downsample in {output_name} --factor 2")
    if output_name == "in/small":
        Path(output_name, MANIFEST_NAME).write_bytes(b"")  # A version 1 manifest is an empty file.
    save_labels("in/0.png")
    before = read_tree(output_name).keys()
    (error_line,) = run_cli(f"downsample in {output_name} --factor 4 --resume", 1).stderr.splitlines()
    assert "other settings" in error_line
    assert read_tree(output_name).keys() == before
    result = run_cli(f"downsample in {output_name} --factor 2 --resume --json").json
    assert (result["n_unchanged"], result["n_written"]) == (3, 1)


@pytest.mark.parametrize("content", [b"", b'{"version": 3}', b'{"version": 4}', b"[", b"[]"])
def test_manifest_of_any_version_excludes_directory(run_cli, save_labels, content):
    save_labels("in/small/a.png")
    Path("in/small", MANIFEST_NAME).write_bytes(content)
    result = run_cli("downsample in out --factor 2 --json").json
    assert (result["n_written"], result["skipped"]["targets"]) == (3, 1)


def test_resume_rejects_partly_overwritten_directory(run_cli, run_until_write):
    run_cli("downsample in out --factor 2")
    run_until_write("downsample in out --factor 4 --overwrite", "out/b.png")
    assert "b.png: was made with other settings" in run_cli("downsample in out --factor 4 --resume", 1).stderr


def test_resume_rejects_outputs_of_different_input(run_cli, save_labels, run_until_write):
    run_until_write("downsample in out --factor 2", "out/b.png")
    save_labels("other/a.png")
    assert "another source" in run_cli("downsample other out --factor 2 --resume", 1).stderr


@pytest.mark.parametrize("edit", ["missing_option", "unknown_option"])
def test_resume_treats_absent_manifest_setting_as_default(run_cli, run_until_write, edit):
    """A manifest of another release may lack a newer option, or contain an unknown one."""
    run_until_write("downsample in out --factor 2", "out/b.png")
    manifest_path = Path("out", MANIFEST_NAME)
    manifest = json.loads(manifest_path.read_text())
    if edit == "missing_option":
        del manifest["settings"]["kappa"]
    else:
        manifest["settings"]["future_option"] = None
    manifest_path.write_text(json.dumps(manifest))
    assert "settings for kappa" in run_cli("downsample in out --factor 2 --kappa 0.5 --resume", 1).stderr
    run_until_write("downsample in out --factor 2 --resume", "out/c.png")
    result = run_cli("downsample in out --factor 2 --resume --json").json
    assert (result["n_resumed"], result["n_written"]) == (2, 1)
