"""The `ModelSpec` of the feature ranker, which the `default` preset uses."""

from dataclasses import dataclass

from ...core.executor import LocalExecutor
from ...taxonomy.concepts import Concepts
from ...taxonomy.holdout import HoldoutSplit
from ...taxonomy.taxonomy import Taxonomy
from ..config import FeatureRankerSettings
from ..corpus_paths import CorpusPathFile
from ..device import get_default_device
from ..ranking.partitioning import PositionFilter
from ..text.embedding_table import EmbeddingTable
from ..text.sentences import Sentence, build_description_sentences, build_name_sentences
from ..training.spec import TrainingObjective
from .concept_index import ConceptIndex, build_sentences_by_kind, sample_parents, submit_concept_index
from .corpus_features import CORPUS_FEATURE_COUNT
from .dataset import FeatureRankerBatch, FeatureRankerDataset, compute_loss
from .index import FeatureRankerIndex
from .network import FeatureRankerNetwork


@dataclass(frozen=True)
class FeatureRankerSpec:
    """The factories and the capabilities of the feature ranker."""

    settings: FeatureRankerSettings
    seed: int
    corpus: CorpusPathFile | None = None
    block_size: int = 1024
    partition_size: int = 131_072
    preprocessor_requires_gpu: bool = False

    @property
    def objective(self) -> TrainingObjective[FeatureRankerNetwork, FeatureRankerBatch]:
        """The softmax loss, which is also the validation metric."""
        return TrainingObjective(compute_loss)

    @property
    def supports_untrained_ranking(self) -> bool:
        """True: the scorers start at zero, which leaves the cosine prior."""
        return True

    @property
    def supports_corpus_features(self) -> bool:
        """Whether the network is trained, because only then do the corpus features affect a score."""
        return not self.settings.cosine_only

    @property
    def supports_reranking(self) -> bool:
        """Whether the network is trained, because a reranker learns from the same folds."""
        return not self.settings.cosine_only

    @property
    def supports_intra_batch_search(self) -> bool:
        """True: the index has the vectors and the terms of every node."""
        return True

    def get_neighbor_count(self, top_k: int) -> int:
        """Return a count that covers the kNN features, the `short_list` setting and `top_k` leaf positions."""
        return max(self.settings.neighbours, self.settings.short_list, top_k)

    def build_query_sentences(self, concepts: Concepts) -> list[Sentence]:
        """Return the text and the name of each of `concepts`."""
        return build_description_sentences(concepts) + build_name_sentences(concepts)

    def build_node_sentences(self, taxonomy: Taxonomy) -> list[Sentence]:
        """Return the text, the name and the context of each concept of `taxonomy`."""
        sentences_by_kind = build_sentences_by_kind(
            taxonomy, self.settings, sample_parents(taxonomy, self.seed)
        )
        return [sentence for sentences in sentences_by_kind for sentence in sentences]

    def build_network(self, dimension: int) -> FeatureRankerNetwork:
        """Return an untrained network. Its inputs are similarities, so it does not depend on `dimension`."""
        return FeatureRankerNetwork(self.settings, CORPUS_FEATURE_COUNT if self.corpus else 0)

    def build_dataset(self, split: HoldoutSplit, embeddings: EmbeddingTable) -> FeatureRankerDataset:
        """Retrieve the candidates of each query of `split`, and compute their features as ranking does."""
        network = self.build_network(embeddings.vectors.shape[1])
        index = self.build_index(network, split.taxonomy, embeddings, PositionFilter())
        scorer = index.build_scorer(index.positions.anchor_order).to(get_default_device())
        features = index.preprocessor.build_retrieval_features(split.queries, embeddings)
        neighbor_count = self.settings.neighbours + self.settings.training_extra
        neighbors = scorer.neighbor_index.find_neighbors(features, neighbor_count)
        queries = index.preprocessor.prepare_queries(split.queries, features, neighbors, exhaustive=False)
        return FeatureRankerDataset(scorer, queries, split.get_true_positions(index.positions))

    def build_index(
        self,
        network: FeatureRankerNetwork,
        taxonomy: Taxonomy,
        embeddings: EmbeddingTable,
        position_filter: PositionFilter,
        concept_index: ConceptIndex | None = None,
    ) -> FeatureRankerIndex:
        """Return the index of `taxonomy`, restricted to the positions that `position_filter` allows.

        Without `concept_index`, this process builds it.
        """
        if concept_index is None:
            concept_index = submit_concept_index(
                LocalExecutor(), taxonomy, self.settings, self.seed
            ).get_result()
        return FeatureRankerIndex.from_taxonomy(
            network, taxonomy, concept_index, embeddings, position_filter, self.corpus
        )
