"""Convolutional networks that turn a picture into a coarse map, or a number."""

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.base.errors import explained, require_choice

VISION_EXTRA = "The vision extra brings what this needs: pip install 'policy-ferry[vision]'."
PRETRAINED = "timm/resnet18.a1_in1k"


def _layer(inputs: int, outputs: int, side: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    # This padding puts each output at the centre of the inputs that it stands for.
    padding = (dilation * (side - 1) + 1 - stride) // 2
    convolution = nn.Conv2d(inputs, outputs, side, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class TwoScales(nn.Module):
    """A fine map says where things are, and a coarse one, which sees more, says what they are."""

    def __init__(self, fine: nn.Module, coarse: nn.Module, widths: tuple[int, int], outputs: int) -> None:
        super().__init__()
        self.fine, self.coarse, self.narrow = fine, coarse, nn.Conv2d(widths[1], widths[0], 1)
        self.out = nn.Sequential(_layer(widths[0], 48), nn.Conv2d(48, outputs, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        fine = self.fine(pixels)
        return self.out(fine + functional.interpolate(self.narrow(self.coarse(fine)), fine.shape[2:], mode="nearest"))


def small(channels: int, outputs: int) -> nn.Module:
    fine = nn.Sequential(_layer(channels, 16, 5, 3), _layer(16, 32, 4, 2), _layer(32, 32))
    coarse = nn.Sequential(_layer(32, 64, 4, 2), _layer(64, 64), _layer(64, 64, dilation=2))
    return TwoScales(fine, coarse, (32, 64), outputs)


class ResNet18(TwoScales):
    def __init__(self, outputs: int) -> None:
        with explained("The resnet18 encoder needs torchvision", VISION_EXTRA):
            from torchvision.models import resnet18
        whole = resnet18()
        fine = nn.Sequential(whole.conv1, whole.bn1, whole.relu, whole.maxpool, whole.layer1, whole.layer2)
        super().__init__(fine, nn.Sequential(whole.layer3, whole.layer4), (128, 512), outputs)
        self._whole = [whole]  # In a list, so that its weights are not saved twice.

    def forward(self, pixels: Tensor) -> Tensor:
        return super().forward(pixels.expand(-1, 3, -1, -1))

    def load_pretrained(self, path: str | None) -> None:
        """Read a safetensors file with torchvision's names for the layers; by default, timm's from Hugging Face."""
        if path is None:
            with explained(f"Cannot fetch {PRETRAINED}", f"Give translate.pretrained a file's path. {VISION_EXTRA}"):
                from huggingface_hub import hf_hub_download

                path = hf_hub_download(PRETRAINED, "model.safetensors")
        with explained(f"Cannot read ResNet-18's weights from {path}", "Give a safetensors file of resnet18."):
            self._whole[0].load_state_dict(safetensors.torch.load_file(path))


class FloorReader(nn.Module):
    """Reads one number from the part of the picture that `mask` leaves."""

    mask: Tensor

    def __init__(self, channels: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.register_buffer("mask", torch.ones(1, *size))
        layers = _layer(channels, 16, 5, 3), _layer(16, 16, 4, 2), _layer(16, 32, 4, 2)
        last = nn.Linear(32 * (size[0] // 12) * (size[1] // 12), 1)
        nn.init.zeros_(last.weight)
        self.network = nn.Sequential(*layers, nn.Flatten(), last)

    def forward(self, pixels: Tensor) -> Tensor:
        """Map (count, channels, height, width) to (count,)."""
        mean = (pixels * self.mask).sum(dim=(2, 3), keepdim=True) / self.mask.sum()
        return self.network(((pixels - mean) * self.mask).contiguous(memory_format=torch.channels_last))[:, 0]


def build_backbone(name: str, pretrained: bool | str, channels: int, outputs: int) -> nn.Module:
    """`pretrained` is true for the usual weights of resnet18, or else the path of a file of them."""
    if require_choice("encoder", name, ("small", "resnet18")) == "small":
        return small(channels, outputs)
    network = ResNet18(outputs)
    if pretrained:
        network.load_pretrained(None if pretrained is True else pretrained)
    return network
