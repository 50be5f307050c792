"""`taxograft relations plot`"""

from importlib.util import find_spec

import numpy as np
import torch

from ...core.errors import InputError
from ...core.storage_path import PathLike, StoragePath
from ...core.text import normalize_text
from ...relations.extraction.path_store import WordPair
from ...relations.models.pairs import read_labeled_pairs
from ...relations.predictor import RelationPredictor
from ...relations.serialization import load_relation_model
from ..plots import IMAGE_SUFFIXES, open_figure
from ..progress import ProgressReporter

MIN_POINT_COUNT = 5
MAX_POINT_COUNT = 1500


def plot_relations(model: PathLike, pairs: PathLike, out: PathLike) -> None:
    """Write t-SNE plots of a sample of the labeled pairs in the file `pairs` to the image file `out`."""
    output_file = StoragePath.from_uri(out)
    labeled_pairs = read_labeled_pairs(pairs)
    if not find_spec("sklearn"):
        raise InputError("t-SNE needs scikit-learn. Install it with: pip install 'taxograft[relations]'")
    if output_file.suffix not in IMAGE_SUFFIXES:
        raise InputError(f"{output_file}: the name of a plot must end in {', '.join(IMAGE_SUFFIXES)}.")
    if len(labeled_pairs.pairs) < MIN_POINT_COUNT:
        raise InputError(f"{labeled_pairs.file} has too few pairs to plot. It needs {MIN_POINT_COUNT}.")
    rows = np.sort(np.random.default_rng(0).permutation(len(labeled_pairs.pairs))[:MAX_POINT_COUNT])
    predictor = RelationPredictor(load_relation_model(StoragePath.from_uri(model)))
    representations = _compute_representations(predictor, [labeled_pairs.pairs[row] for row in rows])
    _draw_panels(representations, [labeled_pairs.relations[row] for row in rows], output_file)
    ProgressReporter().print_result(f"The plot of {len(rows):,} pairs is in {output_file}")


@torch.inference_mode()
def _compute_representations(predictor: RelationPredictor, pairs: list[WordPair]) -> dict[str, np.ndarray]:
    """Return [pair_count, size] by panel title: the paper's two, and the input of the classifier's last layer."""
    ensemble = predictor.ensemble
    features = predictor.build_features(pairs, predictor.find_paths(pairs))
    first_vectors, second_vectors = features.word_vectors[features.word_indices.T]
    representations = {"Word vectors, concatenated": np.hstack([first_vectors, second_vectors])}
    if ensemble.path_model:
        representations["Path model, trained without labels"] = ensemble.path_model.compute_representations(
            first_vectors, second_vectors
        )
    batch = features.get_batch(np.arange(len(pairs)), epoch=None)
    representations["Classifier"] = ensemble.classifier.encode_pairs(batch).numpy()
    return representations


def _draw_panels(
    representations: dict[str, np.ndarray], relations: list[str], output_file: StoragePath
) -> None:
    relation_keys = np.array([normalize_text(relation) for relation in relations])
    name_by_key = dict(sorted({normalize_text(relation): relation for relation in relations}.items()))
    with open_figure(output_file, 5 * len(representations), 5.4) as figure:
        for axes, (title, vectors) in zip(figure.subplots(1, len(representations)), representations.items()):
            points = _compute_tsne(vectors)
            legend_handles = [
                axes.scatter(*points[relation_keys == key].T, s=9, alpha=0.75, linewidths=0)
                for key in name_by_key
            ]
            axes.set(title=title, xticks=[], yticks=[])
        figure.legend(
            legend_handles,
            list(name_by_key.values()),
            loc="outside lower center",
            ncols=8,
            markerscale=2.5,
            frameon=False,
        )


def _compute_tsne(vectors: np.ndarray) -> np.ndarray:
    """Return [pair_count, 2]."""
    from sklearn.manifold import TSNE

    # PCA fails on identical vectors, which NPB produces if no pair has a path.
    initialization = "pca" if vectors.std(0).any() else "random"
    return TSNE(perplexity=min(30, len(vectors) / 3), init=initialization, random_state=0).fit_transform(
        vectors
    )
