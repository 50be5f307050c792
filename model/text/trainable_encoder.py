"""A text encoder with frozen lower layers, trainable upper layers and a linear head."""

import tempfile
from dataclasses import replace

import torch
from torch import Tensor, nn

from ...core.storage_path import StoragePath
from ..device import supports_bf16
from .encoder import TextEncoder, TokenizedText
from .encoder_source import EncoderSource


class TrainableEncoder(nn.Module):
    """The base of networks that fine-tune a language model. A subclass calls `add_head` in its constructor."""

    def __init__(self, source: EncoderSource, max_tokens: int, frozen_fraction: float | None) -> None:
        """Freeze the lowest `frozen_fraction` of the transformer layers. None loads the model for inference."""
        super().__init__()
        self.encoder = TextEncoder(source, max_tokens, trainable=frozen_fraction is not None)
        self.model = self.encoder.network.requires_grad_(False)
        layers = next((module for module in self.model.modules() if isinstance(module, nn.ModuleList)), None)
        if frozen_fraction is not None and layers is not None:
            layers[int(frozen_fraction * len(layers)) :].requires_grad_(True)

    def add_head(self, output_size: int) -> None:
        """Create the linear head, initialized to zero."""
        self.head = nn.Linear(self.encoder.dimension, output_size, device=self.encoder.device)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def encode_tokens(self, texts: list[TokenizedText]) -> Tensor:
        """Return fp32 vectors, [text_count, dimension], under bf16 autocast if the device supports it."""
        device = self.encoder.device
        use_autocast = supports_bf16(device) and self.model.dtype == torch.float32
        with torch.autocast(device.type, torch.bfloat16, use_autocast):
            return self.encoder.encode_tokens(texts)

    def apply_head(self, vectors: Tensor) -> Tensor:
        """Map [text_count, dimension] to [text_count, output_size], in fp32."""
        return self.head(vectors.to(self.head.weight.dtype)).float()

    def export_encoder(self, source: EncoderSource, directory: StoragePath) -> EncoderSource:
        """Convert the language model to bf16, write it to `directory` and return the new source.

        `source`, from which the model was loaded, supplies the tokenizer and the pooling.
        """
        with tempfile.TemporaryDirectory() as temporary_directory:
            source.copy_config_files_to(StoragePath.from_uri(temporary_directory))
            self.model.to(torch.bfloat16).save_pretrained(temporary_directory)
            exported = EncoderSource.from_name(temporary_directory)
            exported.copy_to(directory)
        return replace(source, revision=exported.revision, stored_directory=directory, allows_int8=False)
