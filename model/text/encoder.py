"""Embeds sentences with a Hugging Face model, in batches with a token budget."""

from collections.abc import Iterable
from itertools import batched, chain

import numpy as np
import torch
from safetensors import SafetensorError
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from ...core.errors import InputError
from ...core.prefetch import map_with_prefetch
from ..device import get_default_device, is_out_of_memory, supports_bf16
from ..nn.int8_linear import quantize_linear_layers, supports_int8
from ..nn.onednn import pack_linear_weights
from ..training.dataset import move_batch
from .embedding_table import EmbeddingTable
from .encoder_source import EncoderSource
from .pooling import TokenizedText, load_dense_layers, pool_token_states
from .pooling_config import PoolingConfig
from .sentences import POOL_WHOLE_SENTENCE, Sentence, hash_sentences

_TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 65536}
_TOKENS_PER_PADDING_TOKEN = 32
"""Limits the padding in a batch for inference. More padding costs more than starting another batch."""
_SENTENCES_PER_CHUNK = 4096
_GPU_PREFETCH_CHUNK_COUNT = 2
_MAX_CHARACTERS_PER_TOKEN = 20
"""Text beyond this many characters for each allowed token is dropped before tokenization, to bound its cost."""


class TextEncoder:
    """A tokenizer, a transformer and its pooling.

    A whole sentence gets the encoder's own prompt and pooling mode. A span or a pair of texts gets no prompt and is
    mean-pooled. The encoder's dense layers apply to all three.

    Attributes:
        dimension: The size of the output vectors.
        max_tokens: The length at which inputs are truncated: the requested limit, or the model's if that is lower.
    """

    def __init__(
        self,
        source: EncoderSource,
        max_tokens: int,
        device: torch.device | None = None,
        trainable: bool = False,
    ) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        directory = source.get_local_directory()
        self.device = device or get_default_device()
        # A training step has few sentences to fill its batches, and fused attention has a slow backward pass on a CPU.
        self.tokens_per_batch = _TOKENS_PER_BATCH[self.device.type] // (2 if trainable else 1)
        self._max_padding_count = self.tokens_per_batch // (1 if trainable else _TOKENS_PER_PADDING_TOKEN)
        attention = "eager" if trainable and self.device.type == "cpu" else None
        dtype = torch.bfloat16 if supports_bf16(self.device) and not trainable else torch.float32
        self.pooling = source.pooling or PoolingConfig.from_directory_as_mean_or_cls(directory)
        try:
            tokenizer = AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
            self.network = AutoModel.from_pretrained(
                directory, dtype=dtype, trust_remote_code=False, attn_implementation=attention
            )
            if self.network.config.is_encoder_decoder:
                self.network = self.network.get_encoder()
            config = self.network.config
            self._dense_layers, self.dimension = load_dense_layers(
                directory, self.pooling.dense_layers, config.hidden_size
            )
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(
                f"{directory}: cannot load this encoder ({str(error).splitlines()[0]})"
            ) from None
        self.network.to(self.device).eval()
        self._dense_layers.to(self.device)
        if not trainable:
            if source.allows_int8 and dtype == torch.float32 and supports_int8(self.device):
                quantize_linear_layers(self.network)
            pack_linear_weights(self.network)

        self.tokenizer: Tokenizer = tokenizer.backend_tokenizer
        self.tokenizer.no_padding()
        self.tokenizer.encode_special_tokens = True  # A name such as "[SEP]" is ordinary text.
        self.pad_token_id: int = tokenizer.pad_token_id or 0
        max_positions = getattr(config, "max_position_embeddings", max_tokens)
        self.max_tokens: int = min(max_tokens, tokenizer.model_max_length, max_positions)
        self._uses_token_type_ids = source.uses_token_type_ids and getattr(config, "type_vocab_size", 0) > 1
        self._unpooled_token_count = self._count_unpooled_prompt_tokens()

    def _count_unpooled_prompt_tokens(self) -> int:
        """Return how many leading tokens pooling skips: the prompt's and the special ones before it, or none."""
        if self.pooling.include_prompt:
            return 0
        self.tokenizer.no_truncation()
        is_special = self.tokenizer.encode(self.pooling.prompt).special_tokens_mask
        return len(is_special) - is_special[-1]

    @torch.inference_mode()
    def embed_sentences(self, sentences: list[Sentence]) -> EmbeddingTable:
        """Return the float16 embeddings of `sentences`. A repeated sentence is encoded once."""
        # Each chunk has texts of similar length. A thread tokenizes the next chunks while a GPU encodes one.
        unique_sentences = sorted(dict.fromkeys(sentences), key=lambda sentence: -len(sentence.text))
        chunks = map(list, batched(unique_sentences, _SENTENCES_PER_CHUNK, strict=False))
        prefetch_count = _GPU_PREFETCH_CHUNK_COUNT if self.device.type == "cuda" else 0
        chunk_vectors = [
            self.encode_tokens(texts).half()
            for texts in map_with_prefetch(self.tokenize_sentences, chunks, prefetch_count)
        ]
        keys = hash_sentences(unique_sentences)
        vectors = torch.cat(chunk_vectors) if chunk_vectors else torch.empty(0, self.dimension).half()
        return EmbeddingTable.from_unsorted(keys, vectors.cpu().numpy())

    def encode_tokens(self, texts: list[TokenizedText]) -> Tensor:
        """Return fp32 vectors, [text_count, dimension], batching texts of similar length together.

        An out-of-memory error halves `tokens_per_batch`, for later calls too.
        """
        vectors = torch.empty(len(texts), self.dimension, device=self.device)
        longest_first = sorted(range(len(texts)), key=lambda row: -len(texts[row].token_ids))
        lengths = np.array([len(texts[row].token_ids) for row in longest_first])
        encoded_count = 0
        while encoded_count < len(texts):
            batch_size = self._select_batch_size(lengths[encoded_count:])
            rows = longest_first[encoded_count : encoded_count + batch_size]
            try:
                row_indices = move_batch(torch.tensor(rows), self.device)
                vectors[row_indices] = self._encode_batch([texts[row] for row in rows])
                encoded_count += len(rows)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or len(rows) == 1:
                    raise
                self.tokens_per_batch //= 2
        return vectors

    def _select_batch_size(self, lengths: np.ndarray) -> int:
        """Return how many texts fit the limits on tokens and on padding. `lengths`, [text_count], is descending."""
        padding_counts = np.cumsum(lengths[0] - lengths[: max(1, self.tokens_per_batch // lengths[0])])
        return int(np.count_nonzero(padding_counts <= self._max_padding_count))

    def tokenize_sentences(self, sentences: list[Sentence]) -> list[TokenizedText]:
        """Tokenize `sentences`. One with a span ends with its concept, so it is truncated on the left."""
        max_characters, prompt = self.max_tokens * _MAX_CHARACTERS_PER_TOKEN, self.pooling.prompt
        whole_texts = [
            prompt + text[:max_characters] for text, start in sentences if start == POOL_WHOLE_SENTENCE
        ]
        span_texts = [text for text, start in sentences if start != POOL_WHOLE_SENTENCE]
        self.tokenizer.enable_truncation(self.max_tokens, direction="right")
        whole_encodings = iter(self.tokenizer.encode_batch_fast(whole_texts))
        self.tokenizer.enable_truncation(self.max_tokens, direction="left")
        span_encodings = iter(self.tokenizer.encode_batch(span_texts))
        texts = []
        for _, start in sentences:
            if start == POOL_WHOLE_SENTENCE:
                token_ids = next(whole_encodings).ids or [self.pad_token_id]
                first_pooled_index = min(self._unpooled_token_count, len(token_ids) - 1)
                texts.append(TokenizedText(token_ids, slice(first_pooled_index, None), self.pooling.mode))
            else:
                encoding = next(span_encodings)
                texts.append(
                    TokenizedText(encoding.ids or [self.pad_token_id], _find_token_span(encoding, start))
                )
        return texts

    def tokenize_pairs(self, pairs: list[tuple[str, str]]) -> list[TokenizedText]:
        """Tokenize each pair as one input. Truncation removes the end of the longer text first."""
        max_characters = self.max_tokens * _MAX_CHARACTERS_PER_TOKEN
        self.tokenizer.enable_truncation(self.max_tokens, direction="right")
        encodings = self.tokenizer.encode_batch_fast(
            [(first_text[:max_characters], second_text[:max_characters]) for first_text, second_text in pairs]
        )
        return [
            TokenizedText(
                encoding.ids, slice(None), "mean", encoding.type_ids if self._uses_token_type_ids else None
            )
            for encoding in encodings
        ]

    def _encode_batch(self, texts: list[TokenizedText]) -> Tensor:
        lengths = np.array([len(text.token_ids) for text in texts])
        is_token = np.arange(lengths.max()) < lengths[:, None]

        def pad_rows(rows: Iterable[list[int]], padding_value: int) -> Tensor:
            padded = np.full(is_token.shape, padding_value)
            padded[is_token] = np.fromiter(chain.from_iterable(rows), np.int64)
            return move_batch(torch.from_numpy(padded), self.device)

        tensors = {
            "input_ids": pad_rows((text.token_ids for text in texts), self.pad_token_id),
            "attention_mask": move_batch(torch.from_numpy(is_token).long(), self.device),
        }
        if any(text.token_type_ids for text in texts):
            type_ids = (text.token_type_ids or [0] * len(text.token_ids) for text in texts)
            tensors["token_type_ids"] = pad_rows(type_ids, 0)
        states = self.network(**tensors).last_hidden_state
        return self._dense_layers(pool_token_states(states, texts)).float()


def _find_token_span(encoding: Encoding, start: int) -> slice:
    """Return the tokens that overlap the text from character `start` on, or all tokens if none does."""
    token_indices = [index for index, (_, end) in enumerate(encoding.offsets) if end > start]
    return slice(token_indices[0], token_indices[-1] + 1) if token_indices else slice(None)
