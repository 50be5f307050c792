"""The labeled sets on which the matcher is fitted and measured, and their embeddings."""

import csv
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from taxograft.core.hashing import hash_texts
from taxograft.core.storage_path import StoragePath
from taxograft.model.config import PRESETS
from taxograft.model.matching.candidates import CandidateFinder
from taxograft.model.matching.concept_index import ConceptIndex, build_concept_sentences
from taxograft.model.matching.items import EmbeddedItems, Items, Vocabulary
from taxograft.model.matching.terms import list_stems
from taxograft.model.text.embedding_cache import EmbeddingCache
from taxograft.model.text.embedding_table import EmbeddingTable
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.projection import EmbeddingProjection
from taxograft.model.text.sentences import Sentence, get_missing_sentences
from taxograft.taxonomy.concepts import Concepts
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.holdout import build_holdout_split
from taxograft.taxonomy.taxonomy import PATH_SEPARATOR, Taxonomy

CONFIG = PRESETS["default"]
SPLITS = ("dev", "test")
WORDNET_SUBTREES = {"dev": "substance", "test": "device"}
WORDNET_QUERY_COUNT = 300


class Embedder:
    """The default encoder behind an embedding cache. The encoder is loaded only if a sentence is missing."""

    def __init__(self, cache_directory: str) -> None:
        self.source = EncoderSource.from_name(CONFIG.encoder)
        self.cache = EmbeddingCache(StoragePath.from_uri(cache_directory), self.source, CONFIG.max_tokens)
        self.table = self.cache.load_embeddings(self.cache.get_verified_keys())

    @cached_property
    def encoder(self):
        from taxograft.model.text.encoder import TextEncoder

        return TextEncoder(self.source, CONFIG.max_tokens)

    def embed_sentences(self, sentences: list[Sentence]) -> EmbeddingTable:
        if missing_sentences := get_missing_sentences(sentences, self.table.keys):
            embeddings = self.encoder.embed_sentences(missing_sentences)
            self.cache.add_embeddings(embeddings)
            self.table = self.table | embeddings if len(self.table.keys) else embeddings
        return self.table.select_sentences(sentences)

    def embed_items(self, items: Items) -> EmbeddedItems:
        return EmbeddedItems(items, self.embed_sentences(items.build_sentences()))

    def build_index(self, taxonomy: Taxonomy) -> tuple[ConceptIndex, EmbeddingProjection]:
        """Project and index `taxonomy`, as training and `match` do."""
        embeddings = self.embed_sentences(build_concept_sentences(taxonomy))
        projection = EmbeddingProjection.fit(embeddings, CONFIG.dimensions)
        return ConceptIndex(taxonomy, projection.project_embeddings(embeddings)), projection

    def build_finder(
        self, index: ConceptIndex, projection: EmbeddingProjection, items: Items
    ) -> CandidateFinder:
        words = items.build_word_sentences()
        embeddings = self.embed_sentences(words)
        vocabulary = Vocabulary.from_words(words, embeddings, projection)
        return CandidateFinder(index, np.ones(len(index), bool), projection, vocabulary)


@dataclass(frozen=True)
class Task:
    taxonomy: Taxonomy
    items: Items
    answers: list[set[int]]
    """The correct nodes of each item. Empty if no concept fits."""

    def take_rows(self, rows: np.ndarray) -> Task:
        return Task(self.taxonomy, self.items.take_rows(rows), [self.answers[row] for row in rows])

    def remove_source_paths(self) -> Task:
        return replace(self, items=build_items(self.items.concepts))


def build_items(concepts: Concepts, source_paths: list[tuple[str, ...]] | None = None) -> Items:
    return Items(concepts, source_paths or [()] * len(concepts))


def read_rows(file: Path) -> list[dict[str, str]]:
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def load_task(directory: Path, split: str) -> Task:
    """Return a benchmark's items. For a completion benchmark, the answer is the parent."""
    taxonomy = load_taxonomy(directory / "taxonomy.csv").taxonomy
    answers = defaultdict(set)
    for row in read_rows(directory / f"{split}-answers.csv"):
        if concept_id := row.get("concept_id") or row.get("parent_id"):
            answers[row["query_id"]].add(taxonomy.node_by_id[concept_id])
    rows = read_rows(directory / f"{split}.csv")
    concepts = Concepts.from_names([row["name"] for row in rows], [row["id"] for row in rows])
    concepts = replace(concepts, descriptions=[row.get("description", "") for row in rows])
    source_paths = [tuple(row.get("path", "").split(PATH_SEPARATOR)[:-1]) for row in rows]
    return Task(taxonomy, build_items(concepts, source_paths), [answers[row["id"]] for row in rows])


def list_ancestor_names(taxonomy: Taxonomy, node: int) -> tuple[str, ...]:
    return tuple(taxonomy.format_path(node).split(PATH_SEPARATOR)[:-1])


def build_finer_tree_task(data_directory: Path, split: str) -> Task:
    """Return categories of Shopify's 2025 tree, with their paths, to match to its coarser 2022 tree.

    Half were added since, and belong to their nearest old ancestor. The others have kept their name.
    """
    additions = load_task(data_directory / "shopify-2022", "dev")
    source, target = load_taxonomy(data_directory / "shopify" / "taxonomy.csv").taxonomy, additions.taxonomy
    name_counts = Counter(source.concepts.names + target.concepts.names)
    source_nodes = {name: node for node, name in enumerate(source.concepts.names)}
    added = [
        (name, answer)
        for name, answer in zip(additions.items.concepts.names, additions.answers)
        if name in source_nodes and name_counts[name] == 1
    ]
    retained = [
        (name, {node})
        for node, name in enumerate(target.concepts.names)
        if name in source_nodes and name_counts[name] == 2
    ]
    retained = [retained[row] for row in np.random.default_rng(0).permutation(len(retained))[: len(added)]]
    names, answers = zip(*(added + retained)[split == "test" :: 2])
    source_paths = [list_ancestor_names(source, source_nodes[name]) for name in names]
    return Task(target, build_items(Concepts.from_names(names), source_paths), list(answers))


def build_short_name_task(directory: Path, item_count: int, rng: np.random.Generator) -> Task:
    """Return concepts without the words that their parent has, under a random subset of their ancestors."""
    taxonomy = load_taxonomy(directory / "taxonomy.csv").taxonomy
    names, source_paths, answers = [], [], []
    for node in rng.permutation(len(taxonomy)).tolist():
        ancestors, words = list_ancestor_names(taxonomy, node), taxonomy.concepts.names[node].split()
        if ancestors and len(words) > 1 and set(list_stems(words[0])) & set(list_stems(ancestors[-1])):
            names.append(" ".join(words[1:]).removeprefix("& "))
            source_paths.append((*(name for name in ancestors[:-1] if rng.random() < 0.5), ancestors[-1]))
            answers.append({node})
    task = Task(taxonomy, build_items(Concepts.from_names(names), source_paths), answers)
    return task.take_rows(np.arange(item_count))


def build_synonym_task(wordnet: Taxonomy, split: str) -> Task:
    """Return a subtree of WordNet's nouns without its synonyms. All texts have their definitions.

    The first half of the items are synonyms of its concepts. The others are held-out concepts, with no answer.
    """
    rng = np.random.default_rng(SPLITS.index(split))
    subtree_sizes = np.bincount(wordnet.graph.ancestors.values, minlength=len(wordnet))
    same_name_nodes = [
        node for node, name in enumerate(wordnet.concepts.names) if name == WORDNET_SUBTREES[split]
    ]
    subtree_root = np.array([max(same_name_nodes, key=lambda node: subtree_sizes[node])])
    other_nodes = np.flatnonzero(~wordnet.graph.compute_descendant_mask(subtree_root)[:-1])
    subtree = build_holdout_split(wordnet, other_nodes, subtree_root).taxonomy
    holdout = build_holdout_split(subtree, rng.permutation(len(subtree))[:WORDNET_QUERY_COUNT])

    concepts = holdout.taxonomy.concepts
    nodes_with_synonyms = [node for node, synonyms in enumerate(concepts.synonyms) if synonyms]
    nodes = rng.permutation(nodes_with_synonyms)[:WORDNET_QUERY_COUNT]
    originals = concepts.take_rows(nodes)
    queries = replace(originals, names=[synonyms[0] for synonyms in originals.synonyms]) + holdout.queries
    return Task(
        Taxonomy(replace(concepts, synonyms=[[]] * len(concepts)), holdout.taxonomy.graph),
        build_items(replace(queries, synonyms=[[]] * len(queries))),
        [{node} for node in nodes.tolist()] + [set() for _ in holdout.queries.ids],
    )


def remove_descriptions(task: Task) -> Task:
    """Return `task` with names alone, in the taxonomy and in the items."""
    concepts = task.taxonomy.concepts
    taxonomy = Taxonomy(Concepts.from_names(concepts.names, concepts.ids), task.taxonomy.graph)
    return Task(taxonomy, build_items(Concepts.from_names(task.items.concepts.names)), task.answers)


def build_balanced_task(
    taxonomy: Taxonomy, node_by_name: list[tuple[str, int]], new_names: list[str]
) -> Task:
    """Return duplicates, each with its node, followed by as many of `new_names`."""
    names, nodes = zip(*node_by_name)
    new_names = new_names[: len(names)]
    answers = [{node} for node in nodes] + [set() for _ in new_names]
    return Task(taxonomy, build_items(Concepts.from_names([*names, *new_names])), answers)


def build_catalog_synonym_task(directory: Path, wordnet_directory: Path, split: str) -> Task:
    """Return synonyms of categories, in their most frequent WordNet sense, followed by real additions."""
    first_sense_by_lemma, lemmas_by_sense = {}, defaultdict(list)
    for line in (wordnet_directory / "index.noun").read_text().splitlines():
        if not line.startswith(" "):
            lemma, _, sense_count, *fields = line.split()
            lemma, first_sense = lemma.replace("_", " "), fields[-int(sense_count)]
            first_sense_by_lemma[lemma] = first_sense
            lemmas_by_sense[first_sense].append(lemma)

    additions = load_task(directory, "dev")
    names = [name.casefold() for name in additions.taxonomy.concepts.names]
    known_names, duplicates = set(names), []
    for node in np.flatnonzero(hash_texts(names) % 2 == SPLITS.index(split)).tolist():
        singular = names[node].removesuffix("s")
        for lemma in lemmas_by_sense.get(first_sense_by_lemma.get(singular), []):
            if not {lemma, f"{lemma}s"} & known_names and lemma != singular:
                is_plural = singular != names[node] and not lemma.endswith("s")
                suffix = ("es" if lemma.endswith(("ch", "sh", "x")) else "s") * is_plural
                duplicates.append((f"{lemma}{suffix}".title(), node))
                break
    return build_balanced_task(
        additions.taxonomy, duplicates, additions.items.concepts.names[SPLITS.index(split) :: 2]
    )


def build_small_catalog_task(task: Task, rng: np.random.Generator) -> Task:
    """Return `task` with only its duplicated concepts and their parents. The new concepts are their siblings."""
    taxonomy, graph = task.taxonomy, task.taxonomy.graph
    duplicates = [
        (name, min(answer)) for name, answer in zip(task.items.concepts.names, task.answers) if answer
    ]
    nodes = np.array([node for _, node in duplicates])
    parents = graph.first_parents[nodes]
    holdout = build_holdout_split(taxonomy, np.setdiff1d(np.arange(len(taxonomy)), [*nodes, *parents]))
    siblings = np.setdiff1d(graph.children.expand_rows(parents)[1], [*nodes, *parents])
    node_by_id = holdout.taxonomy.node_by_id
    return build_balanced_task(
        holdout.taxonomy,
        [(name, node_by_id[taxonomy.concepts.ids[node]]) for name, node in duplicates],
        taxonomy.concepts.take_rows(rng.permutation(siblings)).names,
    )
