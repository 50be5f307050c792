from taxograft.relations.config import PRESETS, SearchSettings, make_relation_config


def test_search_grid_has_every_combination():
    search = SearchSettings(path_dropout=(0, 0.4), added_paths=(1, 5))
    configs = PRESETS["npb-aug"].model_copy(update={"search": search}).expand_search_grid()
    combinations = [(config.classifier.path_dropout, config.classifier.added_paths) for config in configs]
    assert combinations == [(0, 1), (0, 5), (0.4, 1), (0.4, 5)]


def test_epochs_override_applies_to_classifier_and_pair_encoder_only():
    config = make_relation_config(epochs=2)
    assert config.training.epochs == config.pair_encoder.training.epochs == 2
    assert config.path_model == PRESETS["default"].path_model
    assert make_relation_config("npb", epochs=2).pair_encoder is None
