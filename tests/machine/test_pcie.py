"""A GPU's way to the host, ACS and the IOMMU, on machines that exist only as files."""

import ctypes
from types import SimpleNamespace

import pynvml
import pytest

from runner.cli import info
from runner.harness.protocol import wire
from runner.harness.protocol.messages import Event
from runner.machine import nvml, probe
from runner.model.rank_map import Process
from tests.helpers.made_up_sysfs import BROADCOM, Sysfs, aws_p5, mi300x

H100 = "NVIDIA H100 80GB HBM3"


def described(machine):
    return "\n".join(info._description(machine, ""))


def test_aws_p5_is_as_fast_as_its_link_to_the_host(tmp_path, monkeypatch):
    made = aws_p5(Sysfs(tmp_path, virtual=True)).survey(monkeypatch, H100)
    assert (made.link_gb_s(0, None), made.link_gb_s(0, 1)) == (15.8, 450)
    assert not made.links_below_their_best()
    assert "PCIe 5 x16 (63.0 GB/s), PCIe 4 x8 to the host (15.8 GB/s)" in described(made)
    assert [card.kind for card in made.fastest_cards()] == ["EFA"] * 32


def test_an_amd_gpu_has_a_link_to_the_host_and_keeps_its_own_to_peers(tmp_path, monkeypatch):
    made = mi300x(Sysfs(tmp_path), uplink=(4, 16)).survey(monkeypatch, "AMD Instinct MI300X")
    assert (made.link_gb_s(0, None), made.link_gb_s(0, 1)) == (31.5, None)
    assert not made.links_below_their_best()
    properties = SimpleNamespace(pci_domain_id=2, pci_bus_id=0xC5, pci_device_id=0)
    assert probe._bus_id(properties) == "0002:c5:00.0"


def test_peers_below_one_switch_do_not_cross_its_link_to_the_host(tmp_path, monkeypatch):
    sysfs = Sysfs(tmp_path)
    first, second = (sysfs.below(None, BROADCOM, (4, 8)) for _ in range(2))
    for switch in (first, first, second):
        sysfs.gpu(switch, (4, 16))
    made = sysfs.survey(monkeypatch, "NVIDIA L40S", nvlinks=0)
    assert [made.link_gb_s(0, peer) for peer in (None, 1, 2)] == [15.8, 31.5, 15.8]


@pytest.mark.parametrize(
    ("gpu_now", "switch_now", "faulty", "said"),
    [
        ((1, 16), None, [], "no link that can be read is below"),
        ((5, 8), None, [True], "runs at PCIe 5 x8, and could do PCIe 5 x16"),
        ((1, 8), None, [False], "runs at x8, and could do PCIe 5 x16; the GPU was idle"),
        (None, (3, 16), [True], "runs at PCIe 3 x16, and could do PCIe 5 x16"),
    ],
)
def test_a_link_that_trained_low_keeps_its_limit(
    tmp_path, monkeypatch, gpu_now, switch_now, faulty, said
):
    sysfs = Sysfs(tmp_path)
    sysfs.gpu(sysfs.below(None, BROADCOM, (5, 16), switch_now), now=gpu_now)
    made = sysfs.survey(monkeypatch, H100)
    assert made.link_gb_s(0, None) == 63
    assert [link.is_faulty for _, link in made.links_below_their_best()] == faulty
    assert said in described(made)


@pytest.mark.parametrize(
    ("virtual", "port"), [(True, (1, 1)), (True, (4, 16)), (False, (None, 255)), (False, (2, 32))]
)
def test_made_up_and_unknown_bridges_do_not_count(tmp_path, monkeypatch, virtual, port):
    sysfs = Sysfs(tmp_path, virtual)
    sysfs.gpu(sysfs.below(None, "0x1b36", port), port=port)
    made = sysfs.survey(monkeypatch, H100)
    assert made.link_gb_s(0, None) == 63 and not made.links_below_their_best()


def registers(control):
    """Return a configuration space in which ACS follows another extended capability."""
    space = bytearray(4096)
    space[0x100:0x104] = (0x148 << 20 | 0x0001).to_bytes(4, "little")
    space[0x148:0x150] = bytes([0x0D, 0, 1, 0, 0x5F, 0, control, 0])
    return bytes(space)


@pytest.mark.parametrize(
    ("config", "group", "acs", "iommu"),
    [
        (registers(0x1D), "DMA-FQ", "on at 0000:01:00.0", "on, and it translates"),
        (registers(0), "identity", "off", "on, in passthrough"),
        (registers(0x1D)[:64], None, "unknown: only root", "off"),
    ],
    ids=["on", "off", "not root"],
)
def test_acs_and_the_iommu(tmp_path, monkeypatch, config, group, acs, iommu):
    sysfs = Sysfs(tmp_path)
    gpu = sysfs.gpu(None)
    (gpu.parent / "config").write_bytes(config)
    if group:
        sysfs.write(gpu / "iommu_group", type=group)
    text = described(sysfs.survey(monkeypatch, H100))
    assert f"ACS       {acs}" in text and f"IOMMU     {iommu}" in text


def test_a_machine_travels_whole_between_a_launchers_processes(tmp_path, monkeypatch):
    event = Event(1, 0, Process(aws_p5(Sysfs(tmp_path)).survey(monkeypatch, H100, clique=3)))
    assert wire.decode_event(wire.encode_event(event)) == event


@pytest.mark.parametrize("element", [ctypes.c_char, ctypes.c_uint8], ids=["pynvml 12", "13"])
@pytest.mark.parametrize("uuid", [bytes(16), b"\xff\0" * 8])
def test_the_nvlink_domain_is_read_with_any_pynvml(monkeypatch, element, uuid):
    class Fabric(pynvml._PrintableStructure):
        _fields_ = (
            ("version", ctypes.c_uint),
            ("clusterUuid", element * 16),
            ("cliqueId", ctypes.c_uint),
            ("state", ctypes.c_uint),
        )

    def fill(handle, pointer):
        ctypes.memmove(ctypes.addressof(pointer._obj) + 4, uuid, 16)
        pointer._obj.cliqueId, pointer._obj.state = 7, pynvml.NVML_GPU_FABRIC_STATE_COMPLETED

    monkeypatch.setattr(pynvml, "c_nvmlGpuFabricInfoV_t", Fabric)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetGpuFabricInfoV", fill)
    assert nvml._nvlink_domain(None) == (f"{uuid.hex()}.7" if any(uuid) else None)
