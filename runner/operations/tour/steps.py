"""The tour's steps, in order. No torch here: the supervisor plans from this."""

from typing import NamedTuple

OTHER_DEVICE = {"0": "1", "1": "0"}


class Step(NamedTuple):
    kind: str
    src: str = "host"
    dst: str = "host"
    buffers: tuple[str, ...] = ()  # the places where the step holds a tensor of the tour's size
    crossed: bool = False  # the step brings back a sum whose operand came from the other device
    fresh: bool = False  # each call allocates the host's tensor anew


def _steps() -> dict[str, Step]:
    steps = {
        "first_sync": Step("sync"),
        "create_host_tensors": Step("create", buffers=("host", "host")),
    }
    for src, dst in (("host", "0"), ("host", "1"), ("0", "1"), ("1", "0")):
        steps[f"{src}_to_{dst}"] = Step("copy", src, dst, buffers=(src, dst))
    # Each sum has a name, the device that adds, and the device that holds the second operand.
    sums = [(f"sum_on_{device}", device, device) for device in OTHER_DEVICE]
    sums += [(f"cross_sum_on_{device}", device, other) for device, other in OTHER_DEVICE.items()]
    for name, device, operand in sums:
        steps[name] = Step("sum", src=operand, dst=device, buffers=(device, device, operand))
    for memory in ("fresh", "preallocated"):
        for name, device, operand in sums:
            steps[f"{name}_to_{memory}_host"] = Step(
                "back",
                src=device,
                dst="host",
                buffers=(device, device, operand, "host"),
                crossed=operand != device,
                fresh=memory == "fresh",
            )
    return steps


STEPS = _steps()
