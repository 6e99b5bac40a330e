"""The links between the ranks of one node.

Pairs' rates do not tell whether a GPU's pairs have links of their own or share one port. The
survey of the machine and the copies to all peers at once do. Without either, each pair gets a link
of its own, since the bound then holds in both cases.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from runner.analysis.links import layouts
from runner.analysis.links.layouts import SLOW, Layout, Pairs
from runner.model.machine import SWITCH, Gpu
from runner.model.topology import End, Link


def links_of(
    pairs: Pairs, totals: Mapping[int, float], gpus: Mapping[End, Gpu]
) -> tuple[list[Link], str]:
    """Return the links, and a sentence on them. `gpus` is empty if no survey shows their links."""
    best = layouts.best_rates(pairs)
    if len(best) == 2:
        return layouts.links_of(layouts.mesh, pairs), "The two ranks have one link."
    if not gpus and not totals:
        return layouts.links_of(layouts.mesh, pairs), (
            "Each pair of ranks is given a link of its own, since nothing shows whether they share "
            "ports. On GPUs, a run with variant=alone,one_to_all shows that."
        )
    if not gpus and any(SLOW * total > best.get(rank, total) for rank, total in totals.items()):
        return layouts.links_of(layouts.mesh, pairs), (
            "Each pair of ranks has a link of its own, since copies at once added up."
        )

    direct = {ends: pair for ends, pair in pairs.items() if _have_nvlink(ends, gpus)}
    others = {ends: pair for ends, pair in pairs.items() if ends not in direct}
    links = layouts.links_of(layouts.mesh, direct)
    if not others:
        return links, "Each pair of GPUs has an NVLink of its own."
    shared, sentence = _through_ports(others, gpus)
    if direct:
        return links + shared, f"The survey's NVLinks are links. For the other pairs: {sentence}"
    # One copy may not fill a port that several copies fill. A rank is on only one of these links.
    least = {frozenset(link.between): totals.get(_rank_of(link), 0) for link in shared}
    return layouts.raised(shared, least), sentence


def _have_nvlink(ends: tuple[End, End], gpus: Mapping[End, Gpu]) -> bool:
    one, other = ends
    return bool(gpus) and gpus[other].bus_id in gpus[one].nvlink_gb_s


def _rank_of(link: Link) -> int:
    """Return the rank at one end of the link, or -1 for a link between two switches."""
    return next((end for end in link.between if isinstance(end, int)), -1)


def _through_ports(pairs: Pairs, gpus: Mapping[End, Gpu]) -> tuple[list[Link], str]:
    """Return the links of the simplest layout that explains the pairs."""
    if not any(SWITCH in gpu.nvlink_gb_s for gpu in gpus.values()):
        layout, uplinks = _pcie_tree(gpus)
        if uplinks:
            links = layouts.raised(layouts.links_of(layout, pairs), uplinks)
            if layouts.explains(links, layout, pairs):
                return links, "The GPUs are on the survey's PCIe tree, with its uplinks' rates."
    star = layouts.star("switch")
    links = layouts.links_of(star, pairs)
    if layouts.explains(links, star, pairs):
        return links, "Each GPU has one port on a switch."
    return layouts.links_of(layouts.mesh_behind_ports(""), pairs), (
        "Each GPU has one port. Some pairs are slower than both of their ports, so the ports are "
        "joined by a link for each pair."
    )


def _pcie_tree(gpus: Mapping[End, Gpu]) -> tuple[Layout, dict[frozenset[End], float]]:
    """Return the tree of the PCIe links that some GPUs share, and those links' nominal rates.

    One pair need not fill an uplink, so a measured rate could be too low for it.
    """
    users = defaultdict(list)  # of each PCIe link
    for rank, gpu in gpus.items():
        for link in gpu.pcie_links:
            users[link.device].append(rank)
    names: dict[Sequence[End], str] = {}  # of each switch, by the ranks below it
    above = {}
    uplinks = {}
    for rank, gpu in gpus.items():
        rates: dict[str, float] = {}  # of the way up from each switch
        for link in gpu.pcie_links:
            below = tuple(users[link.device])
            if 1 < len(below) < len(gpus):
                switch = names.setdefault(below, f"pcie{len(names)}")
                rates[switch] = min(rates.get(switch, link.gb_s), link.gb_s)
        above[rank] = [*rates, "root"]
        for lower, upper in pairwise(above[rank]):
            uplinks[frozenset[End]((lower, upper))] = rates[lower]
    return layouts.tree(above), uplinks
