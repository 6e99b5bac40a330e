"""The bound of an all-reduce, from a partition of the GPUs."""

from runner.topologies.bounds import cuts
from runner.topologies.graph import Graph


def all_reduce(graph: Graph) -> float:
    rates = graph.rates[graph.tails < graph.gpus].sum()
    return max(float(2 * (graph.gpus - 1) / rates), cuts.broadcast(graph, 0))
