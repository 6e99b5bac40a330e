"""Every fact: a column of results that is neither an axis nor a measure."""

from typing import NamedTuple


class Fact(NamedTuple):
    type: type
    about: str  # what the column holds, for the manual


FACTS = {
    "schema_version": Fact(int, "The version of the result format."),
    "size_bytes": Fact(
        int,
        "The size that ran. A total counts all its copies, and offload counts inputs and result.",
    ),
    "samples": Fact(int, "The number of samples that were taken."),
    "wrong": Fact(int, "The number of wrong elements. It is empty if the result was not checked."),
    "status": Fact(
        str, "`ok`, `unsupported`, `wrong`, `error` or `timeout`. Only `ok` rows have rates."
    ),
    "reason": Fact(str, "Why the row is not `ok`, or a remark on a row that is."),
    "link_gb_s": Fact(float, "The link's nominal rate in one direction."),
    "bound_s": Fact(float, "The least time that any algorithm needs on the row's `topology`."),
    "calls": Fact(int, "The number of calls in each sample."),
    "control_s": Fact(
        float, "The time of a fixed CPU loop between samples, by which `compare` knows a slow host."
    ),
    "point": Fact(str, "The id that joins the row to its lines in samples.csv."),
    "checks": Fact(int, "The number of calls whose results were checked."),
    "graph_calls": Fact(
        int, "The number of calls in one CUDA graph, with `launch=once` or a library."
    ),
    "started_at": Fact(str, "When the point began, in UTC and ISO 8601."),
    "measured_on": Fact(str, "The node that ran the point, where `host_names` is empty."),
    "throttling": Fact(
        str,
        "Why a GPU was slowed after the last sample: any of `power_cap`, `hw_slowdown`, "
        "`sw_thermal`, `hw_thermal` and `power_brake`.",
    ),
    "affected_gpus": Fact(str, "The GPUs that were throttled or counted link errors."),
    "nccl_algo": Fact(str, "The algorithm that NCCL chose."),
    "nccl_proto": Fact(str, "The protocol that NCCL chose."),
    "nccl_channels": Fact(int, "The number of channels that NCCL used."),
    "tuner_rule": Fact(str, "In a trial of a tuner file, the line that covered the row's size."),
    "occurrences": Fact(int, "How often each rank made the call in a traced job."),
    "job_time_s": Fact(float, "The call's median time in the job."),
    "job_total_s": Fact(float, "The time of all these calls on the average rank that makes them."),
    "job_steps": Fact(int, "The number of steps that the profiler marked."),
    "job_step_s": Fact(float, "The mean time of the job's steps."),
    "job_hardware": Fact(str, "The job's GPU, or `CPU`."),
    "job_rank_share": Fact(
        float,
        "The share of the traced ranks that make the call. Weight `job_total_s` by it to add "
        "rows up.",
    ),
    "job_exposed_s": Fact(
        float, "The whole job's exposed time in a step, or in the trace if it marks no steps."
    ),
    "job_exposed_share": Fact(float, "This collective's share of the exposed time."),
    "job_left_out": Fact(str, "What the traces hold, or lack, that no row accounts for."),
    "late_rank": Fact(int, "The rank that always arrives late in the job."),
    "late_s": Fact(
        float,
        "How long the others wait for the late rank in a call. It is 0 if no rank is late, and "
        "empty if the traces cannot tell.",
    ),
    "time_low_s": Fact(float, "The lower end of a predicted time's 80% interval."),
    "time_high_s": Fact(float, "The upper end of a predicted time's 80% interval."),
    "step_s": Fact(float, "The predicted time of the job's step."),
    "step_low_s": Fact(float, "The lower end of the predicted step's interval."),
    "step_high_s": Fact(float, "The upper end of the predicted step's interval."),
    "scaling_efficiency": Fact(float, "The traced step's time divided by the predicted step's."),
    "backtest_hosts": Fact(
        int, "The number of nodes in the measured run that the prediction was tried on."
    ),
    "backtest_error": Fact(
        float, "In that trial, the predicted time divided by the measured time, minus 1."
    ),
    "extrapolated_from_bytes": Fact(
        int, "The nearest measured size, if the prediction lies beyond them."
    ),
    "wrong_inputs": Fact(int, "The number of `wrong` rows in a prediction's input, if it had any."),
    "steps": Fact(int, "In a prediction on a topology, the steps in which a link is used."),
    "hops": Fact(int, "The links on each step's longest route, summed over the steps."),
    "busiest_link": Fact(str, "The link that is busy for the longest time, with its direction."),
    "busiest_link_bytes": Fact(int, "The bytes that cross the busiest link in that direction."),
    "operation_family": Fact(
        str,
        "Which rows share tables and figures: `collectives`, `copies`, `files`, `latency`, "
        "`memcpy`, `offload`, `tour` or `operations`.",
    ),
    "protocol": Fact(str, "How a schedule's hops ran with `launch=once`: `LL` or `Simple`."),
    "job_hang": Fact(
        str, "The call that the job hung in. `dumped_jobs` in environment.json has the details."
    ),
    "network": Fact(str, "Each node's network cards, as `--network` gave them."),
    "nccl_setup": Fact(
        str, "The line of nccl_setups.jsonl that has the transports and the cards which NCCL used."
    ),
}
