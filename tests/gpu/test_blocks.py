import pytest
import torch

from tests.helpers.support import BRIEFLY, column, measure_here, right

pytestmark = pytest.mark.gpu
# A block of 16 bytes, one that fills no row of the kernel, and one of several rows and a part.
BLOCKS = "block_size=[16,4080,41984]", "sizes=[50000,300001]"
HOST = "operation=host_to_device,device_to_host", "gpus=1"


def measured(*arguments):
    rows = measure_here(*BRIEFLY, *arguments)
    if any(word in (rows[0]["reason"] or "") for word in ("TMA needs", "BatchAsync needs")):
        pytest.skip(rows[0]["reason"])
    return rows


@pytest.mark.parametrize("transfer", ["pinned", "pageable", "batch", "kernel", "tma"])
@pytest.mark.quick
def test_blocks_to_and_from_the_host(transfer):
    rows = measured(*HOST, *BLOCKS, f"transfer={transfer}", "streams=1,3")
    assert right(rows) and len(rows) == 24
    assert {row["size_bytes"] % row["block_bytes"] for row in rows} == {0}


@pytest.mark.parametrize("transfer", ["peer", "batch", "kernel", "tma"])
def test_blocks_between_gpus_and_within_one(transfer):
    mode = f"transfer={transfer}"
    assert right(measured("operation=device_local", "gpus=1", *BLOCKS, mode))
    pair = "operation=device_to_device", "gpus=2", "variant=alone,alone_read,bidirectional"
    assert right(measured(*pair, "block_size=256KiB", "sizes=3MB", mode))


@pytest.mark.parametrize("transfer", ["kernel", "tma"])
@pytest.mark.quick
def test_a_kernel_keeps_to_its_multiprocessors(transfer, monkeypatch):
    from triton.runtime.jit import JITFunction

    programs = set()
    run = JITFunction.run

    def watched(kernel, *arguments, grid, **options):
        programs.add(grid[0])
        return run(kernel, *arguments, grid=grid, **options)

    monkeypatch.setattr(JITFunction, "run", watched)
    limited = f"transfer={transfer}", "sms=7", "streams=2", "block_size=null,4KiB", "sizes=9000001"
    rows = measured("operation=host_to_device,device_local", "gpus=1", *limited)
    assert right(rows) and column(rows, "sms") == [7] * 4 and programs == {3}


@pytest.mark.parametrize("transfer", ["batch", "tma"])
@pytest.mark.quick
def test_one_piece_of_any_length(transfer):
    every = "operation=host_to_device,device_to_host,device_local", "gpus=1", "streams=1,5"
    assert right(measured(*every, "sizes=[1,16,4099,30000001]", f"transfer={transfer}"))


@pytest.mark.parametrize("transfer", ["batch", "kernel", "tma"])
def test_behind_a_gate_and_beside_products(transfer):
    copy = *HOST, "block_size=64KiB", "sizes=4MiB", f"transfer={transfer}"
    assert right(measured(*copy, "timing=device"))
    assert right(measured(*copy, "overlap=matmul"))


def test_a_graph_of_a_call_for_each_block():
    assert right(measured(*HOST, "block_size=64KiB", "sizes=4MiB", "transfer=pinned", "graph=true"))


def test_a_kernel_that_skips_a_block_is_wrong(monkeypatch):
    from runner.operations.transfers.blocks import Blocks

    def all_but_one(blocks, device):
        return blocks.reads[1:].to(device), blocks.writes[1:].to(device)

    monkeypatch.setattr(Blocks, "tables", all_but_one)
    rows = measured(*HOST, "block_size=4KiB", "sizes=1MiB")
    assert [(row["transfer"], row["wrong"]) for row in rows] == [("kernel", 4096)] * 2


@pytest.mark.parametrize("transfer", ["batch", "tma"])
def test_from_host_to_host(transfer):
    memcpy = "operation=memcpy", "variant=gpu", "gpus=1,2", "streams=1,3"
    assert right(measured(*memcpy, "sizes=[1,4099,30000001]", f"transfer={transfer}"))


@pytest.mark.quick
def test_a_file_in_every_way():
    rows = measure_here(*BRIEFLY, "operation=file_to_device", "gpus=1", "sizes=[300,70000001]")
    rows = [row for row in rows if "has no direct I/O" not in (row["reason"] or "")]
    assert right(rows) and len(rows) >= 8 and set(column(rows, "placement")) == {"dedicated"}


def test_no_buffer_is_filled_again_while_it_goes_to_the_gpu(monkeypatch):
    """Each upload is held up, so a thread that did not wait for it would overwrite its buffer."""
    from runner.gpu import runtime

    copier = runtime.copier

    def delayed(source, destination, nbytes, stream):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10_000_000)
        return copier(source, destination, nbytes, stream)

    monkeypatch.setattr(runtime, "copier", delayed)
    load = "operation=file_to_device", "variant=threads", "threads=2", "gpus=1", "sizes=40MiB"
    assert right(measure_here(*BRIEFLY, *load))
