"""Loading a file, into host memory."""

import errno
import os
import shutil
import tempfile

import pytest
import torch
from safetensors.torch import load_file, save_file

from runner.model.errors import Unsupported
from runner.operations.files import checkpoint, page_cache, prepare, readers
from tests.helpers.machines import machine
from tests.helpers.support import BRIEFLY, column, measure_here, plan, right

LOAD = *BRIEFLY, "operation=file_to_device", "device=cpu", "threads=2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The folder for the run's own file, which no other test's file is kept for."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr(checkpoint, "_own", {})
    yield tmp_path / "tmp"
    for file in checkpoint._own.values():
        file.close()


@pytest.fixture
def model(tmp_path):
    tensors = {
        "weight": torch.arange(600_000).view(1000, 600).to(torch.bfloat16),
        "step": torch.tensor(3),
        "empty": torch.zeros(0, 4),
    }
    save_file(tensors, tmp_path / "model.safetensors", metadata={"format": "pt"})
    return tmp_path / "model.safetensors"


@pytest.fixture
def on_a_disk(model):
    with model.open("rb") as file:
        try:
            page_cache.require_eviction(file.fileno(), model.stat().st_size)
        except Unsupported as reason:
            pytest.skip(str(reason))


def possible(rows):
    return [row for row in rows if "has no direct I/O" not in (row["reason"] or "")]


def cached_pages(path):
    with path.open("rb") as file:
        return page_cache.cached_pages(file.fileno(), path.stat().st_size)


@pytest.mark.long
def test_every_way_loads_the_runs_own_file_which_has_no_name(folder):
    rows = possible(measure_here(*LOAD, "sizes=9000001"))
    assert right(rows) and set(column(rows, "size_bytes")) == {9_000_001}
    assert column(rows, "variant")[:4] == ["safetensors", "read", "mmap", "threads"]
    (file,) = checkpoint._own.values()
    assert not os.listdir(folder) and os.fstat(file.fileno()).st_nlink == 0


@pytest.mark.parametrize("nbytes", [256, 3000])
def test_the_own_file_is_a_checkpoint_of_the_size_asked_for(nbytes, monkeypatch):
    monkeypatch.setattr(checkpoint, "_TENSOR_BYTES", 1000)
    descriptor = checkpoint.own_file(nbytes, lambda: None)
    assert os.fstat(descriptor).st_size == nbytes
    assert len(load_file(checkpoint.path_of(descriptor))) == -(-nbytes // 1000)


def test_a_users_file_is_only_read(model):
    before = model.read_bytes(), model.stat().st_mtime_ns
    rows = possible(measure_here(*LOAD, f"file={model}"))
    assert right(rows) and set(column(rows, "size_bytes")) == {len(before[0])}
    assert (model.read_bytes(), model.stat().st_mtime_ns) == before


@pytest.mark.long
def test_a_file_of_another_format_is_loaded_but_not_by_safetensors(tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"GGUF" * 1000)
    by_library, *others = measure_here(*LOAD, f"file={tmp_path}/model.gguf")
    assert "safetensors cannot read" in by_library["reason"] and right(possible(others))


def test_a_piece_that_is_not_loaded_is_wrong(monkeypatch):
    lane = readers.host_lane

    def lazy(*arguments):
        return lambda starts: lane(*arguments)(start for start in starts if not start)

    monkeypatch.setattr(readers, "host_lane", lazy)
    (row,) = measure_here(*LOAD, "variant=threads", f"sizes={readers.PIECE_BYTES + 99}")
    assert (row["status"], row["wrong"]) == ("wrong", 99)


@pytest.mark.usefixtures("on_a_disk")
@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_each_timed_call_finds_the_cache_as_asked_and_other_files_stay(model, monkeypatch, cache):
    other = shutil.copy(model, model.with_name("other"))
    with other.open("rb") as file:
        os.fsync(file.fileno())  # its pages could be dropped from here on
    found = []
    load = prepare._Load._through_mmap

    def watched(*arguments):
        found.append(cached_pages(model))
        load(*arguments)

    monkeypatch.setattr(prepare._Load, "_through_mmap", watched)
    arguments = "variant=mmap", f"file={model}", f"cache={cache}", "timing.warmup=2"
    assert right(measure_here(*LOAD, *arguments))
    assert len(found) == 6 and cached_pages(other) > 0
    assert set(found[1:]) == {0 if cache == "cold" else cached_pages(other)}


@pytest.mark.usefixtures("on_a_disk")
@pytest.mark.long
def test_safetensors_lets_go_of_the_file_and_the_disk_is_read(model):
    rows = measure_here(*LOAD, f"file={model}", "cache=cold", "variant=safetensors")
    assert right(rows + possible(measure_here(*LOAD, f"file={model}", "operation=disk_read")))


def test_pages_that_stay_make_cold_unsupported(model, monkeypatch):
    monkeypatch.setattr(os, "posix_fadvise", lambda *arguments: None)
    monkeypatch.setattr(page_cache, "_PAUSE_SECONDS", 0)
    (row,) = measure_here(*LOAD, f"file={model}", "cache=cold", "variant=read")
    assert row["status"] == "unsupported" and "still in memory" in row["reason"]


def test_a_disk_without_room_is_refused_before_writing(monkeypatch, folder):
    usage = shutil.disk_usage(folder)._replace(free=1 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    (row,) = measure_here(*LOAD, "variant=read", "sizes=2MiB")
    assert row["status"] == "unsupported" and f"2 MiB in {folder}, where 1 MiB" in row["reason"]


@pytest.mark.long
def test_a_disk_that_fills_up_is_refused(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    (row,) = measure_here(*LOAD, "variant=read", "sizes=2MiB")
    assert row["status"] == "unsupported" and "No space left on device; set TMPDIR" in row["reason"]


@pytest.mark.parametrize(
    "argument, message",
    [
        ("file=absent", "no such file"),
        ("file=.", "not a plain file"),
        ("file=empty", "the file is empty"),
        ("+experiment=reads.yaml", "must be written out on the command line"),
        ("+experiment=sweeps.yaml", "must be written out on the command line"),
    ],
)
def test_bad_files_and_files_that_only_a_preset_names(call, write, argument, message):
    write("empty", "")
    write("reads.yaml", "file: reads.yaml\n")
    write("sweeps.yaml", "sweeper: {params: {file: [reads.yaml]}}\n")
    result = call("operation=file_to_device", argument)
    assert (result.code, message in result.err) == (2, True), result.err


@pytest.mark.long
def test_sizes_have_no_effect_on_a_users_file(model):
    planned = plan("operation=file_to_device", f"file={model}", "sizes=1MiB", machine=machine(2))
    assert planned.unused(["sizes", "file"]) == ["sizes"]
    assert {point.dst for point in planned.points.values()} == {"0", "1"}


@pytest.mark.long
@pytest.mark.figure_files
@pytest.mark.parametrize(
    "preset, figure, answer",
    [("checkpoint", "bandwidth", "warm cache, 1 MiB: "), ("blocks", "blocks", "by block size")],
)
def test_the_presets_answer_in_host_memory_and_say_so(run, preset, figure, answer):
    result = run(f"+experiment={preset}", "sizes=1MiB", "overlap=null", "report=true")
    assert result.code == 0 and answer in result.out and "measures host memory" in result.out
    assert (result.folder / "figures" / f"{figure}.png").exists()
