"""Read the arguments of a process group's methods, and bring any tensors into a schedule's form.

Whether a strategy can take a call depends only on what all ranks must have in common: the count
and the type of the elements. Strides, alignment and overlap are each rank's own business.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeGuard

import torch
from torch import Tensor
from torch.nn import Parameter

Buffer = Tensor | list[Tensor] | None  # a list has a tensor for each block
Run = Callable[[int, int], None]  # takes the addresses of a contiguous input and output
_PLAIN = Tensor, Parameter  # any other subclass may be a wrapper that has no memory of its own


class Transfer(NamedTuple):
    """One rank's buffers in one collective."""

    given: Buffer
    result: Buffer
    block: Tensor  # has the dtype and the device
    length: int  # of a block

    @property
    def is_in_place(self) -> bool:
        """An all-to-all may have one tensor too, but no schedule is made for that."""
        return self.given is self.result and self.length == self.block.numel()

    @property
    def tensors(self) -> list[Tensor]:
        return [*listed(self.given), *listed(self.result)]


def listed(buffer: Buffer) -> list[Tensor]:
    if buffer is None:
        return []
    return buffer if isinstance(buffer, list) else [buffer]


def in_place(ranks: int, tensors: list[Tensor]) -> list[Transfer] | None:
    found = each_in_place(ranks, tensors)
    return found if found and len(found) == 1 else None


def each_in_place(ranks: int, tensors: list[Tensor]) -> list[Transfer] | None:
    if not isinstance(tensors, list):
        return None
    return [Transfer(tensor, tensor, tensor, tensor.numel()) for tensor in tensors]


def growing(ranks: int, result: Tensor, given: Tensor) -> list[Transfer] | None:
    if not _holds(result, ranks, given):
        return None
    return [Transfer(given, result, given, given.numel())]


def shrinking(ranks: int, result: Tensor, given: Tensor) -> list[Transfer] | None:
    if not _holds(given, ranks, result):
        return None
    return [Transfer(given, result, result, result.numel())]


def each_growing(ranks: int, results: list[Tensor], givens: list[Tensor]) -> list[Transfer] | None:
    return _of_each(growing, ranks, results, givens)


def each_shrinking(
    ranks: int, results: list[Tensor], givens: list[Tensor]
) -> list[Transfer] | None:
    return _of_each(shrinking, ranks, results, givens)


def into_a_list(
    ranks: int, results: list[list[Tensor]], givens: list[Tensor]
) -> list[Transfer] | None:
    """In a gather, `results` is empty on all ranks but the root."""
    if not _is_one_and_blocks(givens, results, ranks):
        return None
    return [Transfer(givens[0], results[0] if results else None, givens[0], givens[0].numel())]


def from_a_list(
    ranks: int, results: list[Tensor], givens: list[list[Tensor]]
) -> list[Transfer] | None:
    """In a scatter, `givens` is empty on all ranks but the root."""
    if not _is_one_and_blocks(results, givens, ranks):
        return None
    return [Transfer(givens[0] if givens else None, results[0], results[0], results[0].numel())]


def exchanging(
    ranks: int, result: Tensor, given: Tensor, *split_sizes: Sequence[int]
) -> list[Transfer] | None:
    """A rank whose own split sizes are even cannot know that the other ranks' are."""
    if any(split_sizes) or not _holds(result, 1, given):
        return None
    if any(not tensor.dim() or len(tensor) % ranks for tensor in (given, result)):
        return None
    return [Transfer(given, result, given, given.numel() // ranks)]


def _holds(whole: Tensor, count: int, block: Tensor) -> bool:
    is_alike = whole.dtype == block.dtype and whole.device == block.device
    return is_alike and whole.numel() == count * block.numel()


def _is_one_and_blocks(one: Any, lists: Any, ranks: int) -> bool:
    if not (isinstance(one, list) and len(one) == 1 and len(lists) <= 1):
        return False
    return all(
        isinstance(blocks, list)
        and len(blocks) == ranks
        and all(_holds(block, 1, one[0]) for block in blocks)
        for blocks in lists
    )


def _of_each(
    read: Callable[[int, Tensor, Tensor], list[Transfer] | None],
    ranks: int,
    results: list[Tensor],
    givens: list[Tensor],
) -> list[Transfer] | None:
    found = [
        each for pair in zip(results, givens, strict=False) for each in read(ranks, *pair) or ()
    ]
    return found if len(found) == len(results) == len(givens) else None


def perform(transfer: Transfer, run: Run, rank: int) -> None:
    """Call `run` on the tensors themselves if it can take them, and otherwise on copies."""
    given, result = transfer.given, transfer.result
    if is_flat(given) and (
        transfer.is_in_place or (is_flat(result) and not _clash(transfer, rank))
    ):
        assert isinstance(result, Tensor)
        run(given.data_ptr(), result.data_ptr())
    else:
        _perform_on_copies(transfer, run)


def is_flat(buffer: Buffer) -> TypeGuard[Tensor]:
    """Tell whether the buffer's values are its bytes, back to back."""
    if not isinstance(buffer, Tensor) or type(buffer) not in _PLAIN:
        return False
    return buffer.is_contiguous() and not (buffer.is_neg() or buffer.is_conj())


def _clash(transfer: Transfer, rank: int) -> bool:
    """Tell whether input and output overlap, other than at this rank's block of the larger."""
    small, large = sorted(transfer.tensors, key=Tensor.numel)
    offset = small.data_ptr() - large.data_ptr()
    is_in_place = small.nbytes < large.nbytes and offset == rank * small.nbytes
    return -small.nbytes < offset < large.nbytes and not is_in_place


@torch.inference_mode()  # a collective is nothing to autograd, and may write to any tensor
def _perform_on_copies(transfer: Transfer, run: Run) -> None:
    def room_for(tensors: list[Tensor]) -> Tensor:
        shape = len(tensors), tensors[0].numel() if tensors else 0
        return torch.empty(shape, dtype=transfer.block.dtype, device=transfer.block.device)

    givens, results = listed(transfer.given), listed(transfer.result)
    given = room_for(givens)
    for tensor, copy in zip(givens, given, strict=True):
        copy.view(tensor.shape).copy_(tensor)
    # In place, a reduce must leave the tensor as it is on all ranks but the root.
    result = given if transfer.is_in_place else room_for(results)
    run(given.data_ptr(), result.data_ptr())
    for tensor, copy in zip(results, result, strict=True):
        # Through `data` the tensor keeps its version, as it does with the libraries.
        (tensor.data if type(tensor) in _PLAIN else tensor).copy_(copy.view(tensor.shape))
