import numpy as np
import pytest
from factories import (
    TINY_FEATURE_RANKER_CONFIG,
    make_embedding_table,
    make_random_network,
    make_random_taxonomy,
)

from taxograft.model.completion_model import build_model_spec
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.reranker.candidates import RerankCandidates
from taxograft.model.reranker.inputs import RerankInput, build_node_table
from taxograft.model.text.sentences import build_description_sentences, hash_sentences
from taxograft.taxonomy.graph import LEAF


@pytest.mark.parametrize(("seed", "top_node_count"), [(0, 3), (1, 8), (2, 50)])
def test_each_position_refers_to_the_pseudo_sentences_of_its_nodes(seed, top_node_count):
    spec, taxonomy = build_model_spec(TINY_FEATURE_RANKER_CONFIG), make_random_taxonomy(40, seed)
    embeddings = make_embedding_table(spec, taxonomy)
    index = spec.build_index(make_random_network(spec), taxonomy, embeddings, PositionFilter())
    table, graph, names = build_node_table(index, taxonomy), taxonomy.graph, taxonomy.concepts.names
    sentences = build_description_sentences(taxonomy.concepts)
    texts = [*(sentence.text for sentence in sentences), ""]
    node_vectors = embeddings[hash_sentences(sentences)].astype(np.float32)
    generator = np.random.default_rng(seed)
    query_vectors = generator.normal(size=(6, node_vectors.shape[1])).astype(np.float32)
    parents, children = index.positions.get_node_pairs(generator.integers(len(index.positions), size=(6, 20)))
    rerank_input = RerankInput(
        list("abcdef"), query_vectors, np.zeros((6, 20), np.float32), parents, children
    )

    def build_expected_sentence(query_index, node):
        ancestors = [node]
        while len(ancestors) < 3 and table.sampled_parents[ancestors[-1]] not in (-1, graph.root):
            ancestors.append(table.sampled_parents[ancestors[-1]])
        nearest = sorted(
            graph.children[node], key=lambda child: -node_vectors[child] @ query_vectors[query_index]
        )
        sentence = " < ".join([texts[node], *(names[ancestor] for ancestor in ancestors[1:])])
        if nearest:
            sentence += " > " + "; ".join([texts[nearest[0]], *(names[child] for child in nearest[1:4])])
        return sentence

    rows = np.array([4, 0, 5])
    batch = RerankCandidates.from_rerank_input(rerank_input, table, top_node_count).build_batch(rows)
    text_pairs = [*((query_text, "".join(segments)) for query_text, segments in batch.text_pairs), None]
    for batch_row, row in enumerate(rows):
        ranked_nodes = dict.fromkeys(np.column_stack([parents[row], children[row]]).ravel())
        top_nodes = [node for node in ranked_nodes if node != LEAF][:top_node_count]
        for nodes, pair_indices in (parents, batch.parent_pair_indices), (children, batch.child_pair_indices):
            expected = [
                ("abcdef"[row], build_expected_sentence(row, node)) if node in top_nodes else None
                for node in nodes[row]
            ]
            assert [text_pairs[pair_index] for pair_index in pair_indices[batch_row]] == expected
