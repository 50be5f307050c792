"""Ranks the existing concepts for each item of a batch, with calibrated confidences."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from ..batch_ranker.regression import compute_logits
from .batch_votes import BatchVotes
from .candidates import RETRIEVED_COUNT, CandidateFinder, Candidates
from .concept_index import ConceptIndex
from .confidence import build_confidence_features, compute_no_match
from .example_classifier import ExampleScores
from .examples import LearnedExamples
from .items import EmbeddedItems, Items
from .stacking import HeldOutRows, estimate_novel_fraction, fit_stacked_weights
from .terms import compute_mean_word_count
from .weights import BatchKind, MatcherWeights, load_pretrained_weights

NO_NODE = -1


@dataclass(frozen=True)
class MatchResult:
    """The best concepts of some items."""

    nodes: np.ndarray
    """[item_count, top_k], best first, padded with `NO_NODE`."""
    confidences: np.ndarray
    """[item_count, top_k]: the probability that the node is correct."""
    no_match: np.ndarray
    """[item_count]: the probability that no concept fits."""


def detect_batch_kind(index: ConceptIndex, sample: Items, candidates: Candidates) -> BatchKind:
    """Return the kind of the batch that `sample` is drawn from. `candidates` are those of `sample`."""
    excess_word_count = compute_mean_word_count(sample.concepts.names) - index.mean_word_count
    return BatchKind.from_statistics(excess_word_count, candidates.item_features["anchor_strength"])


@dataclass(frozen=True)
class Matcher:
    """A matcher that is adapted to one batch. An item's result does not depend on which block it is in."""

    finder: CandidateFinder
    votes: BatchVotes
    weights: MatcherWeights
    examples: LearnedExamples | None = None

    @classmethod
    def fit(
        cls, finder: CandidateFinder, sample: EmbeddedItems, examples: LearnedExamples | None = None
    ) -> Self:
        """Adapt the pretrained weights to `sample`, which is from `Items.select_sample`, and to `examples`."""
        candidates = finder.find_candidates(sample)
        weights = load_pretrained_weights().resolve(detect_batch_kind(finder.index, sample.items, candidates))
        probabilities = softmax(candidates.compute_logits(weights.first_pass), axis=1)
        votes = BatchVotes(finder.index, sample.items, candidates.nodes, probabilities)
        matcher = cls(finder, votes, weights, examples)
        if examples and (classifier := examples.classifier):
            held_out, targets = classifier.held_out, classifier.held_out_targets
            known, novel = (
                HeldOutRows(
                    matcher._add_features(
                        finder.find_candidates(held_out, scores.select_candidates()), held_out.items, scores
                    ),
                    targets,
                )
                for scores in (classifier.scores_without_example, classifier.scores_without_class)
            )
            sample_scores = map(classifier.score_items, finder.iter_chunks(sample))
            novel_fraction = estimate_novel_fraction(sample_scores, classifier.scores_without_example)
            matcher = replace(matcher, weights=fit_stacked_weights(weights, known, novel, novel_fraction))
        return matcher

    def match_items(self, embedded: EmbeddedItems, top_k: int) -> MatchResult:
        """Return at most `top_k` concepts for each item."""
        retrieved_count = max(RETRIEVED_COUNT, top_k)
        results = [
            self._match_chunk(chunk, top_k, retrieved_count)
            for chunk in self.finder.iter_chunks(embedded, retrieved_count)
        ]
        return MatchResult(*map(np.concatenate, zip(*results)))

    def _match_chunk(
        self, embedded: EmbeddedItems, top_k: int, retrieved_count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        items, examples, scores, extra_nodes = embedded.items, self.examples, None, None
        if examples and examples.classifier:
            scores = examples.classifier.score_items(embedded)
            extra_nodes = np.hstack([scores.select_candidates(), examples.find_accepted_nodes(items)])
        candidates = self.finder.find_chunk_candidates(embedded, extra_nodes, retrieved_count)
        candidates = self._add_features(candidates, items, scores)
        if examples:
            candidates = examples.mask_rejected(items, candidates)

        probabilities = softmax(candidates.compute_logits(self.weights.second_pass), axis=1)
        no_match = compute_no_match(candidates.item_features, self.weights.no_match)
        features = build_confidence_features(probabilities, no_match)
        confidences = expit(compute_logits(features, self.weights.confidence)) * (candidates.offsets == 0)
        confidences /= confidences.sum(1, keepdims=True).clip(1)
        no_match = np.minimum(no_match, 1 - confidences.sum(1, keepdims=True)).clip(0)
        if examples:
            confidences, no_match = examples.apply_accepted(items, candidates, confidences, no_match)

        # The probabilities order the candidates whose confidences are equal.
        columns = np.lexsort((-probabilities, -confidences, -candidates.offsets))[:, :top_k]
        nodes = np.where(candidates.offsets == 0, candidates.nodes, NO_NODE)
        return (
            np.take_along_axis(nodes, columns, 1),
            np.take_along_axis(confidences, columns, 1),
            no_match[:, 0],
        )

    def _add_features(self, candidates: Candidates, items: Items, scores: ExampleScores | None) -> Candidates:
        index = self.finder.index
        candidates = candidates.with_features(self.votes.compute_features(index, items, candidates.nodes))
        if not scores:
            return candidates
        candidates = candidates.with_features(scores.compute_features(candidates.nodes))
        item_features = {
            "no_match_score": scores.compute_features(np.full((len(items), 1), len(index)))["example_score"],
            "max_example_score": candidates.features["example_score"].max(1, keepdims=True),
        }
        return replace(candidates, item_features=candidates.item_features | item_features)
