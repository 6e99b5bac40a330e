"""A workload file, loaded: its inputs at one size, and the float64 reference for them."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

_TILE = 1 << 20


class Problem:
    def __init__(self, names: dict[str, Any], n: int, dtype: torch.dtype) -> None:
        torch.manual_seed(n)
        np.random.seed(n % 2**32)  # noqa: NPY002 - the generator that users' files draw from
        made = names["inputs"](n)
        if not isinstance(made, tuple | list):
            made = [made]
        self.inputs = [_as_input(value, dtype) for value in made]
        self.function: Callable[..., Any] = names["function"]
        self.split: Sequence[int] = names.get("SPLIT", ())
        reference = self.function(*self.mapped(_wide_copy))
        if not isinstance(reference, torch.Tensor):
            raise TypeError(f"function must return one tensor, not {type(reference).__name__}")
        self.reference = reference.detach()
        self.result_dtype = dtype if reference.is_floating_point() else reference.dtype
        finite = self.reference.double().nan_to_num(0, 0, 0)
        self._typical = float(finite.norm()) / max(1, finite.numel()) ** 0.5
        try:
            self.takes_out = "out" in inspect.signature(self.function).parameters
        except ValueError:  # a built-in
            self.takes_out = False
        rows = {len(self.inputs[index]) for index in self.split}
        if rows and rows != set(reference.shape[:1]):
            raise ValueError("the inputs named in SPLIT and the result must have equally many rows")

    @property
    def input_bytes(self) -> int:
        return sum(value.nbytes for value in self.inputs if isinstance(value, torch.Tensor))

    @property
    def result_bytes(self) -> int:
        return self.reference.numel() * self.result_dtype.itemsize

    def mapped(self, convert: Callable[[torch.Tensor], Any]) -> list[Any]:
        """Return the inputs, with `convert` applied to each tensor among them."""
        return [
            convert(value) if isinstance(value, torch.Tensor) else value for value in self.inputs
        ]

    def empty_result(self, device: torch.device) -> torch.Tensor:
        return torch.empty(self.reference.shape, dtype=self.result_dtype, device=device)

    def into(self, out: torch.Tensor, arguments: Sequence[Any]) -> Callable[[], object]:
        if self.takes_out:
            return partial(self.function, *arguments, out=out)
        return lambda: out.copy_(self.function(*arguments))

    def count_wrong(self, result: Any, tolerance: float) -> int:
        """An element may be off by `tolerance` times the sum of its size and the typical size."""
        actual = torch.as_tensor(result).detach()
        if actual.shape != self.reference.shape:
            return max(1, self.reference.numel())
        if not self.reference.is_floating_point():
            tolerance = 0
        tiles = zip(
            actual.reshape(-1).split(_TILE), self.reference.reshape(-1).split(_TILE), strict=True
        )
        wrong = 0
        for got, want in tiles:
            got = got.cpu().double()
            close = got.isclose(want.double(), rtol=tolerance, atol=tolerance * self._typical)
            wrong += int((~close).sum())
        return wrong


def _wide_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.float64, copy=True) if tensor.is_floating_point() else tensor.clone()


def _as_input(value: Any, dtype: torch.dtype) -> Any:
    if not isinstance(value, torch.Tensor | np.ndarray):
        return value
    tensor = torch.as_tensor(value).detach().cpu().contiguous()
    return tensor.to(dtype) if tensor.is_floating_point() else tensor
