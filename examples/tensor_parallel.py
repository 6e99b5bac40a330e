"""Train a small tensor-parallel transformer, with each collective by the strategy that won.

Usage: torchrun --nproc-per-node=2 examples/tensor_parallel.py [RESULT_FOLDER]
"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional

from runner.backend import calls, register


class Block(nn.Module):
    """A decoder layer like Llama's, without its rotary embedding."""

    def __init__(self, width: int, head_width: int) -> None:
        super().__init__()
        self.head_width = head_width
        self.norms = nn.ModuleList([nn.RMSNorm(width), nn.RMSNorm(width)])
        self.query, self.key, self.value, self.out = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        self.gate, self.up = (nn.Linear(width, 4 * width, bias=False) for _ in range(2))
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = self.norms[0](x)
        query, key, value = (
            project(normed).unflatten(-1, (-1, self.head_width)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        normed = self.norms[1](x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


def split(model: nn.Sequential, mesh: dist.DeviceMesh) -> nn.Sequential:
    plan = {name: ColwiseParallel() for name in ("query", "key", "value", "gate", "up")}
    plan |= {"out": RowwiseParallel(), "down": RowwiseParallel()}
    for block in model:  # every rank has drawn the same weights, and keeps its part of them
        parallelize_module(block, mesh, plan, src_data_rank=None)
    return model


def train(device: str, steps: int = 10) -> list[float]:
    torch.manual_seed(0)
    model = nn.Sequential(Block(128, 16), Block(128, 16)).to(device)
    split(model, init_device_mesh(device, (dist.get_world_size(),)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, foreach=False)
    inputs, targets = torch.randn(2, 4, 16, 128).to(device)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    register(sys.argv[1] if sys.argv[1:] else {"all_reduce": "fused"}, verbose=True)
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("busbench")
    losses = train("cuda" if torch.cuda.is_available() else "cpu")
    if dist.get_rank() == 0:
        print(f"the loss fell from {losses[0]:.4f} to {losses[-1]:.4f}, with the calls {calls()}")
    dist.destroy_process_group()
