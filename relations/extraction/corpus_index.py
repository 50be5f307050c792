"""Indexes the part of a path store that involves one taxonomy's concepts, for taxonomy completion."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.hashing import hash_texts
from ...core.ragged import compute_offsets
from ...model.corpus_paths import CorpusPathFile, CorpusPathIndex
from .dependency_paths import swap_placeholders
from .path_store import PathStore, get_indices_in, pack_pair_keys


def write_corpus_index(store: PathStore, concept_names: list[str], target: CorpusPathFile) -> int:
    """Write the paths of each (word, concept) pair to `target`, and return the number of pairs.

    Every triple with one of `concept_names` is retained, because its other word may be a future query.
    """
    forms = store.read_forms()
    terms = forms["term"].unique()
    is_concept = np.asarray(pc.is_in(terms, store.lemmatize_words(concept_names)))
    pair_keys, path_ids, phrases = _collect_concept_triples(store, terms, is_concept)
    unique_pair_keys, path_counts = np.unique(pair_keys, return_counts=True)
    spelling_keys, term_ids = _index_spellings(forms, terms)
    index = CorpusPathIndex(
        spelling_keys=spelling_keys,
        term_ids=term_ids,
        pair_keys=unique_pair_keys,
        pair_offsets=compute_offsets(path_counts),
        path_ids=path_ids[np.argsort(pair_keys, kind="stable")],
        phrase_bytes=np.frombuffer(b"".join(phrases), np.uint8),
        phrase_offsets=compute_offsets(np.array([len(phrase) for phrase in phrases])),
    )
    target.write_index(index)
    return len(unique_pair_keys)


def _collect_concept_triples(
    store: PathStore, terms: pa.Array, is_concept: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[bytes]]:
    """Return the pair key and path id, both [triple_count], of each triple oriented so that Y is a concept.

    The third value is the UTF-8 phrase of each path id. Each orientation of a path has its own id.
    """
    pair_keys, path_ids = [], []
    phrases: list[bytes] = []
    for triples in store.iter_triples():
        first_terms = get_indices_in(triples["word1"], terms)
        second_terms = get_indices_in(triples["word2"], terms)
        path_codes = triples["path"].combine_chunks().indices.to_numpy()
        orientations = (first_terms, second_terms, str), (second_terms, first_terms, swap_placeholders)
        for x_terms, y_terms, orient in orientations:
            rows = np.flatnonzero(is_concept[y_terms])
            _, first_indices, local_path_ids = np.unique(
                path_codes[rows], return_index=True, return_inverse=True
            )
            pair_keys.append(pack_pair_keys(x_terms[rows], y_terms[rows]))
            path_ids.append((len(phrases) + local_path_ids).astype(np.int32))
            new_phrases = triples["phrase"].take(rows[first_indices]).to_pylist()
            phrases += [orient(phrase).encode() for phrase in new_phrases]
    return np.concatenate(pair_keys), np.concatenate(path_ids), phrases


def _index_spellings(forms: pa.Table, terms: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted hashes of all forms and terms, and the term id of each; both [spelling_count].

    A form maps to its most frequent term, and has priority over a term with the same spelling.
    """
    spellings = pa.concat_arrays([forms["form"].combine_chunks(), terms]).to_pylist()
    term_ids = np.concatenate([pc.index_in(forms["term"], terms).to_numpy(), np.arange(len(terms))])
    spelling_keys, first_indices = np.unique(hash_texts(spellings), return_index=True)
    return spelling_keys, term_ids[first_indices]
