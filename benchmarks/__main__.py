"""Usage: python -m benchmarks [SECTION...]. A missed target is printed, and is not an error."""

import sys
from importlib import import_module

from runner.machine import probe

_SECTIONS = {  # and whether each needs a GPU
    "rivals": True,
    "backend_gpu": True,
    "gpu_all_reduce": True,
    "one_launch": True,
    "nccl_accuracy": True,
    "tuner": True,
    "transfers": True,
    "copy_modes": True,
    "memcpy": True,
    "blocks": True,
    "checkpoint": True,
    "overlap": True,
    "offload": True,
    "cpu_all_reduce": False,
    "processes": False,
    "backend_cpu": False,
    "reporting": False,
    "simulated_runs": False,
    "simulated_clusters": False,
    "simulated_nights": False,
    "false_alarms": False,
    "large_cluster": False,
    "year_of_nights": False,
    "scaling": False,
    "schedule_prediction": False,
    "step_prediction": False,
    "bounds": False,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(_SECTIONS):
        sys.exit(f"unknown section {min(unknown)}; choose from {', '.join(_SECTIONS)}")
    machine = probe.probe()
    gpus = ", ".join(gpu.name for gpu in machine.gpus) or "no GPU"
    print(f"{machine.cpu}, {machine.cores} cores; {gpus}; torch {machine.versions['torch']}")
    for name in sys.argv[1:] or _SECTIONS:
        section = import_module(f"benchmarks.{name}")
        print(f"\n{section.__doc__.splitlines()[0]}", flush=True)
        if _SECTIONS.get(name) and not machine.gpus:
            print("  skipped: needs a GPU")
        else:
            section.main(machine)
