import re

import pytest

from tests.helpers.logs import OSU, cells, distinct


def test_a_bandwidth_and_a_collective(imported):
    result = imported(OSU)
    names = "operation transfer dtype ranks host_names size_bytes algbw_gb_s busbw_gb_s wrong"
    assert cells(result, names) == [
        "send device_to_host int8 2 - 1000000 20 - -",
        "send device_to_host int8 2 - 4000000 25 - -",
        "all_gather host - 4 alpha beta 4000 0.4 0.3 0",
        "all_gather host - 4 alpha beta 8000 - - 1",
    ]
    assert (result.rows[-1]["status"], result.err) == ("wrong", "")


@pytest.mark.parametrize(
    "title, table, expected",
    [
        ("MPI Latency", "Size Latency (us)\n8 2.50", "send_latency - 8 2.5e-06"),
        (
            "MPI Bi-Directional Bandwidth",
            "Size Bi-Bandwidth (MB/s)\n1000 500.00",
            "send bidirectional 2000 4e-06",
        ),
        ("MPI_Get-CUDA Bandwidth", "Size Bandwidth (MB/s)\n1000 500.00", "get - 1000 2e-06"),
        (
            "MPI Multiple Bandwidth / Message Rate",
            "[ pairs: 4 ] [ window size: 64 ]\n# Size MB/s Messages/s\n1000 500.00 500000.00",
            "send all_pairs 4000 8e-06",
        ),
        (
            "MPI Non-blocking Allreduce Latency",
            "Size Overall(us) Compute(us) Pure Comm.(us) Overlap(%)\n8 9.00 5.00 4.00 0.00",
            "all_reduce non_blocking 8 4e-06",
        ),
        ("MPI Barrier Latency", "Avg Latency(us)\n3.00", "barrier_latency - - 3e-06"),
        ("MPI Gatherv Latency", "Size Avg Latency(us)\n8 3.00", "gatherv_latency - 8 3e-06"),
    ],
)
def test_each_kind_of_table(imported, title, table, expected):
    result = imported(f"# OSU {title} Test v7.2\n# {table}\n")
    assert cells(result, "operation variant size_bytes time_s") == [expected]


@pytest.mark.parametrize(
    "options, expected", [((), "size_per_rank - 1000 -"), (("--ranks=8",), "- 8 8000 0.7")]
)
def test_a_rank_count_is_asked_for_and_not_guessed(imported, options, expected):
    result = imported(re.sub(".*mpirun.*", "", OSU), *options)
    assert cells(result, "variant ranks size_bytes busbw_gb_s")[2] == expected
    assert ("--ranks" in result.err) == (not options)


def test_hosts_that_may_have_got_no_process_are_not_named(imported):
    assert distinct(imported(OSU.replace(":2", ":8")), "host_names") == ["-"]


@pytest.mark.parametrize(
    "launcher, ranks",
    [
        ("mpirun -np 4 nice -n 10 osu_allgather", "4"),
        ("srun -n 1 mpirun -np 4 osu_allgather", "4"),
        ("srun -N2 --ntasks-per-node=4 ./osu_allgather", "8"),
        ("mpirun -np 1 osu_allgather : -np 2 osu_allgather", "3"),
        ("mpirun --hostfile hosts nice -n 10 osu_allgather", "-"),
    ],
)
def test_the_rank_count_is_the_launchers(imported, launcher, ranks):
    assert cells(imported(re.sub("mpirun.*", launcher, OSU)), "ranks")[2] == ranks


@pytest.mark.parametrize("command, memory", [("osu_bw -d cuda H D", "host_to_device"), ("", "-")])
def test_buffers_that_only_the_command_line_names(imported, command, memory):
    text = f"{command}\n" + re.sub("# Send Buffer.*\n", "", OSU)
    assert cells(imported(text), "transfer")[0] == memory


@pytest.mark.parametrize(
    "tail, rows",
    [
        ("Abort(1) on node 0: Fatal error in PMPI_Waitall\n", 3),
        ("[alpha:1] *** An error occurred in MPI_Isend\n", 3),
        ("[me@alpha ~]$ srun ./other\nsrun: error: alpha: task 0: Exited\n", 2),
    ],
)
def test_an_abort_is_an_error_unless_it_is_another_programs(imported, tail, rows):
    result = imported(OSU.partition("$")[0] + tail)
    assert cells(result, "status") == ["ok", "ok", "error"][:rows]
    assert ("outside any run" in result.err) == (rows == 2)
