"""Start a group's side on the CPU or on its GPUs: where it runs, what it chooses, and its check."""

import os
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch

from runner.backend import on_cpu, self_check
from runner.backend.choices import Settings, Site
from runner.backend.library import OnLibrary
from runner.backend.routes import Routes
from runner.machine import host
from runner.model import limits
from runner.model.errors import Unsupported, UsageError
from runner.model.machine import hardware_name

if TYPE_CHECKING:
    from runner.backend.on_gpu import OnGpu


_SMS = 32  # that a collective takes by default


@dataclass(frozen=True)
class Side:
    routes: Routes
    engine: "on_cpu.OnCpu | OnGpu"


class _Member(NamedTuple):
    """What a rank tells the others when its group is made."""

    node: str  # the same for processes that can share memory
    digest: str
    cpu: str
    refusal: str | None


class Starter:
    # The most processes that any group has had on this node. All of them may share its GPUs.
    _processes_here = 1

    def __init__(self, group: OnLibrary, settings: Settings) -> None:
        """Raise on every rank if the ranks' choices differ, or are for other hardware."""
        self._group = group
        self._settings = settings
        node = f"{host.node_name()} {host.boot_id()} {os.readlink('/proc/self/ns/pid')}"
        cpu = host.cpu_name()
        own = _Member(node, settings.digest, cpu, self._refusal(cpu))
        members = [_Member(*each) for each in group.from_everyone(own)]
        for rank, member in enumerate(members):
            if member.digest != members[0].digest:
                raise UsageError(
                    f"ranks 0 and {rank} gave `register` different results, code or settings. "
                    "Give every rank the same"
                )
        if refusal := next((member.refusal for member in members if member.refusal), None):
            raise UsageError(refusal)
        self._cpu = Site("cpu", members[0].cpu)
        here = sum(member.node == node for member in members)
        Starter._processes_here = max(Starter._processes_here, here)
        self._is_for_the_library = here < len(members) or not 1 < here <= limits.RANKS_IN_A_SCHEDULE
        if here < len(members):
            self._say("on several nodes", [])

    def _refusal(self, cpu: str) -> str | None:
        choices = self._settings.choices
        if not choices.sites or Site("cpu", cpu) in choices.sites:
            return None
        gpus = {torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())}
        if any(gpus & {*site.hardware.split(" + ")} for site in choices.sites):
            return None  # the placement shows only at the first call
        return str(choices.refusal(" and ".join([cpu, *sorted(gpus)])))

    def on_cpu(self) -> Side | None:
        group = self._group
        rules = self._settings.choices.at(self._cpu, group.size())
        if self._is_for_the_library or not rules:
            return None
        routes = Routes(rules, group.size(), fits=lambda each: on_cpu.piece_bytes(each) > 0)
        routes.agree(group.from_everyone)
        return self._checked(Side(routes, on_cpu.OnCpu(group)), self._cpu)

    def on_gpu(self, device: torch.device) -> Side | None:
        if self._is_for_the_library:
            return None
        group = self._group
        own = torch.cuda.get_device_properties(device)
        facts = str(own.uuid), own.name, own.multi_processor_count, Starter._processes_here
        uuids, names, cores, processes = zip(*group.from_everyone(facts), strict=True)
        is_shared = len(set(uuids)) < len(uuids)
        site = Site("shared" if is_shared else "dedicated", hardware_name(names))
        choices = self._settings.choices
        if choices.sites and site not in choices.sites:
            raise choices.refusal(site)
        sharers = 1
        if is_shared:
            sharers = max(*Counter(uuids).values(), max(processes) // len(set(uuids)))
        share = min(cores) // sharers
        # A waiting program holds a multiprocessor. To catch up, a late rank on the same GPU may
        # need eight free ones side by side for a matrix product, which half the GPU always has.
        programs = min(self._settings.sms, share) if self._settings.sms else min(_SMS, share // 2)
        try:
            return self._started_on_gpu(device, site, programs)
        except Unsupported as reason:
            warnings.warn(f"busbench leaves the GPUs to the library: {reason}", stacklevel=1)
            return None

    def _started_on_gpu(self, device: torch.device, site: Site, programs: int) -> Side | None:
        group = self._group
        rules = self._settings.choices.at(site, group.size())
        if not rules:
            self._say(f"on {site}", [])
            return None
        if torch.version.hip:
            raise Unsupported("ROCm does not keep memory coherent between GPUs within a kernel")
        if any(group.from_everyone(_forbids_peer_access())) and site.placement == "dedicated":
            raise Unsupported("NCCL_P2P_DISABLE or NCCL_P2P_LEVEL forbids access between GPUs")
        if not programs:
            raise Unsupported("too many ranks share a GPU")
        from runner.backend import job_tables, on_gpu  # these need Triton
        from runner.gpu.call_order import outside_any_graph

        routes = Routes(rules, group.size(), fits=lambda s: job_tables.largest_chunk_bytes(s) > 0)
        routes.agree(group.from_everyone)
        shelf = job_tables.Shelf(routes.schedules, programs)
        with torch.cuda.device(device), outside_any_graph(on_gpu.stream_for_setting_up(device)):
            engine = on_gpu.OnGpu(group, device, shelf, site.placement == "shared")
            return self._checked(Side(routes, engine), site)

    def _checked(self, side: Side, site: Site) -> Side:
        self_check.require_right_results(self._group, side.routes, side.engine)
        self._say(f"on {site}", side.routes.notes)
        return side

    def _say(self, where: str, notes: Sequence[str]) -> None:
        if self._settings.verbose and self._group.rank() == 0:
            rest = "all other calls: library" if notes else "all calls: library"
            lines = [f"busbench: {self._group.size()} ranks {where}", *notes, rest]
            print("\n  ".join(lines), file=sys.stderr, flush=True)


def _forbids_peer_access() -> bool:
    """Users tell NCCL this on machines where a store to a peer seems to work, and is lost."""
    is_disabled = os.environ.get("NCCL_P2P_DISABLE", "0") not in ("", "0")
    return is_disabled or os.environ.get("NCCL_P2P_LEVEL", "").upper() in ("LOC", "0")
