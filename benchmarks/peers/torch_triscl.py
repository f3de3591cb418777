"""The `paper` TriSCL model, views and loss in PyTorch, started from our weights."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _gate(channels: int) -> nn.Module:
    return nn.Sequential(nn.Linear(channels, channels), nn.ReLU(), nn.Linear(channels, channels))


def _conv(inputs: int, outputs: int, size: int = 3, *, bias: bool = True) -> nn.Module:
    return nn.Conv1d(inputs, outputs, size, padding=size // 2, bias=bias)


class Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(nn.BatchNorm1d(inputs), nn.ReLU(), _conv(inputs, width)),
            *(nn.BatchNorm1d(width), nn.ReLU(), _conv(width, width)),
        )
        self.shortcut = nn.Identity() if inputs == width else _conv(inputs, width, 1, bias=False)
        self.gate = _gate(width)

    def forward(self, x: Tensor) -> Tensor:
        y = self.body(x)
        magnitude = y.abs().mean(-1)
        threshold = (self.gate(magnitude).sigmoid() * magnitude)[..., None]
        return self.shortcut(x) + y.sign() * F.relu(y.abs() - threshold)


class Network(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(_conv(3, 16, bias=False), nn.BatchNorm1d(16), nn.ReLU()),
            *(Block(16, 16), Block(16, 32), nn.MaxPool1d(2)),
            *(_conv(32, 128, bias=False), nn.BatchNorm1d(128), nn.ReLU()),
        )
        self.channel, self.spatial, self.head = _gate(128), _conv(2, 1), nn.Linear(128, classes)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.body(x.transpose(1, 2).contiguous())
        x = x * (self.channel(x.mean(-1)) + self.channel(x.amax(-1))).sigmoid()[..., None]
        z = (x * self.spatial(torch.stack([x.mean(1), x.amax(1)], 1)).sigmoid()).mean(-1)
        return z, self.head(z)


def from_flax(params: Mapping[str, Any]) -> Network:
    """Copies the weights, layer by layer in the order in which they run."""
    encoder = params["encoder"]

    def block(p: Mapping[str, Any]) -> list[Any]:
        names = ("BatchNorm_0", "Conv_0", "BatchNorm_1", "Conv_1", "Conv_2")
        return [*(p[name] for name in names if name in p), *gate(p["Shrinkage_0"])]

    def gate(p: Mapping[str, Any]) -> list[Any]:
        return [p["Dense_1"], p["Dense_0"]]  # Flax numbers the outer call first.

    theirs = [
        *(encoder["Conv_0"], encoder["BatchNorm_0"]),
        *block(encoder["ShrinkageBlock_0"]),
        *block(encoder["ShrinkageBlock_1"]),
        *(encoder["Conv_1"], encoder["BatchNorm_1"]),
        *gate(encoder["ChannelAttention_0"]),
        *(encoder["SpatialAttention_0"]["Conv_0"], params["Dense_0"]),
    ]
    network = Network(len(params["Dense_0"]["bias"]))
    layers = [layer for layer in network.modules() if hasattr(layer, "weight")]
    for layer, own in zip(layers, theirs, strict=True):
        layer.weight.data = torch.tensor(np.array(own.get("kernel", own.get("scale")).T, order="C"))
        if "bias" in own:
            layer.bias.data = torch.tensor(np.array(own["bias"]))
    return network


def _supcon(z: Tensor, labels: Tensor, temperature: float = 0.6) -> Tensor:
    own = torch.eye(len(z), dtype=torch.bool, device=z.device)
    logits = (F.normalize(z) @ F.normalize(z).T / temperature).masked_fill(own, -1e9)
    positive = (labels[:, None] == labels) & ~own
    return -((logits.log_softmax(1) * positive).sum(1) / positive.sum(1)).mean()


def _loss(network: Network, labelled: Tensor, labels: Tensor, x: Tensor) -> Tensor:
    def timestamps(x: Tensor) -> Tensor:
        return x * (torch.rand(*x.shape[:2], 1, device=x.device) >= 0.2)

    kept = (torch.arange(x.shape[1], device=x.device) < 0.7 * x.shape[1])[:, None]
    known, logits = network(labelled)
    tail, timestamp, strong = (
        network(v)[0] for v in (x * kept, timestamps(x), timestamps(x) * kept)
    )
    example = torch.arange(len(x), device=x.device).repeat(2)
    pairs = sum(_supcon(torch.cat([view, strong]), example) for view in (tail, timestamp))
    return 0.3 * pairs + _supcon(known, labels) + F.cross_entropy(logits, labels)


def make_step(
    params: Mapping[str, Any], batch: Mapping[str, Any], *, compiled: bool, device: str
) -> Callable[[], float]:
    """One AdamW step on the batch, which returns the loss."""
    network = from_flax(params).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-5)
    loss_of = torch.compile(_loss) if compiled else _loss
    arrays = batch["labelled"]["x"], batch["labelled"]["label"], batch["unlabelled"]["x"]

    def step() -> float:
        optimiser.zero_grad()
        loss = loss_of(network, *(torch.as_tensor(array, device=device) for array in arrays))
        loss.backward()
        optimiser.step()
        return loss.item()

    return step
