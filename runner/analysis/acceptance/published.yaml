# The least that healthy machines give, in GB/s: the failure limits of Azure's health checks for
# its VMs of 8 GPUs. Copies are nvbandwidth's, by copy engine and one at a time; the all-reduce is
# nccl-tests' bus bandwidth over all 8 GPUs. `hardware` is a pattern for the whole GPU name.
- hardware: .*V100-SXM2.*
  source: Azure/azurehpc-health-checks 0e0a1ac, conf/nd40rs_v2.conf
  conditions: 8 V100 with NVLink, PCIe 3 x16; all-reduce of 8 GiB
  host: 9
  all_reduce: 110
- hardware: .*A100-SXM4.*
  source: Azure/azurehpc-health-checks 0e0a1ac, conf/nd96asr_v4.conf
  conditions: 8 A100 on NVSwitch, PCIe 4 x16; all-reduce of 8 GiB
  host: 21
  peer: 235
  all_reduce: 228
- hardware: NVIDIA H100 80GB HBM3
  source: Azure/azurehpc-health-checks 0e0a1ac, conf/nd96isr_h100_v5.conf
  conditions: 8 H100 on NVSwitch, PCIe 5 x16; all-reduce of 16 GiB, with NVLS
  host: 48
  peer: 335
  all_reduce: 460
- hardware: NVIDIA H200
  source: Azure/azurehpc-health-checks 0e0a1ac, conf/nd96isr_h200_v5.conf
  conditions: 8 H200 on NVSwitch, PCIe 5 x16; all-reduce of 16 GiB, with NVLS
  host: 48
  peer: 335
  all_reduce: 431
- hardware: AMD Instinct MI300X( VF| OAM)?
  source: Azure/azurehpc-health-checks 0e0a1ac, conf/nd96isr_mi300x_v5.conf
  conditions: 8 MI300X in a full mesh, PCIe 5 x16; all-reduce of 16 GiB
  host: 48
  peer: 44
  all_reduce: 314
