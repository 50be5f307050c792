"""Fingerprints of inputs, checksums of files, hashes of text, and keyed pseudo-random numbers."""

import hashlib
import json
from collections.abc import Buffer, Mapping

import numpy as np
import xxhash

from .storage_path import StoragePath

_CHECKSUM_CHUNK_BYTES = 1 << 22


def compute_fingerprint(*inputs: object) -> str:
    """Return 24 hexadecimal digits that identify `inputs`, which are arrays, bytes or JSON values.

    A value that JSON lacks, such as a date in a user's column, is identified by its text.
    """
    digest = hashlib.sha256()
    for value in inputs:
        if isinstance(value, np.ndarray):
            value = value.tobytes()
        data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True, default=str).encode()
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.hexdigest()[:24]


def compute_file_sha256(file: StoragePath) -> str:
    """Return the SHA-256 of the contents of `file` in hexadecimal, for use as its identity."""
    return _hash_file(file, hashlib.sha256())


def compute_checksum(data: Buffer) -> str:
    """Return the XXH3-128 of `data` in hexadecimal. It detects damage at several times the speed of SHA-256.

    Models store these checksums, so the algorithm must not change.
    """
    return xxhash.xxh3_128(data).hexdigest()


def _hash_file(file: StoragePath, digest: hashlib._Hash | xxhash.xxh3_128) -> str:
    with file.open_reader() as stream:
        while chunk := stream.read(_CHECKSUM_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def compute_checksums(path: StoragePath) -> dict[str, str]:
    """Return `compute_checksum` of each non-hidden file below `path`, by relative path.

    If `path` is itself a file, its relative path is the empty string.
    """
    if not path.is_directory():
        return {"": _hash_file(path, xxhash.xxh3_128())}
    return {
        f"{entry.name}/{relative_path}" if relative_path else entry.name: checksum
        for entry in path.list_directory()
        if not entry.name.startswith(".")
        for relative_path, checksum in compute_checksums(entry).items()
    }


def find_damaged_files(path: StoragePath, checksums: Mapping[str, str]) -> list[str]:
    """Return the keys of `checksums`, as from `compute_checksums(path)`, whose files are missing or differ."""
    damaged_files = []
    for relative_path, expected_checksum in checksums.items():
        try:
            checksum = _hash_file(path / relative_path if relative_path else path, xxhash.xxh3_128())
        except FileNotFoundError:
            checksum = None
        if checksum != expected_checksum:
            damaged_files.append(relative_path)
    return damaged_files


def hash_texts(texts: list[str]) -> np.ndarray:
    """Return int64 hashes, [text_count], that are the same in every process."""
    digests = b"".join([hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, "<i8").copy()


def hash_with_seed(keys: np.ndarray, *seeds: int | np.ndarray) -> np.ndarray:
    """Return a pseudo-random int64 in [0, 2**63) for each of `keys` (SplitMix64).

    Each number depends only on its key and on `seeds`, which broadcast against `keys`. A sample drawn with
    these numbers does not depend on the other keys, their order or the worker that draws it.
    """
    state: np.ndarray = keys.astype(np.uint64)
    for seed in seeds:
        state = state ^ np.asarray(seed).astype(np.uint64)
        state += np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(30)
        state *= np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(27)
        state *= np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(1)).astype(np.int64)
