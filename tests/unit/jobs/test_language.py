"""The detection of a taxonomy's language, and the settings that follow from it."""

import pytest
from decisions import save_text
from factories import CATALOG, SMALL_ENCODER, make_taxonomy_from_edges

from taxograft import make_config, read_taxonomy
from taxograft.jobs.progress import ProgressReporter
from taxograft.jobs.stages.language import select_language_settings
from taxograft.model.config import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, PRESETS, Config
from taxograft.model.text.language import detect_language
from taxograft.taxonomy.concepts import Concepts

GERMAN_NAMES = (
    "Bekleidung, Herrenschuhe, Jeans, T-Shirts, Küchengeräte, Kühlschränke, Waschmaschinen, Smartphones, "
    "Gartenmöbel, Werkzeuge und Zubehör, Spielzeug für Kinder, Bücher, Schreibwaren, Getränke"
)


@pytest.mark.parametrize(
    ("names", "expected_language"),
    [
        (GERMAN_NAMES, "de"),
        ("Giyim, Erkek Ayakkabıları, Mutfak Gereçleri, Buzdolapları, Çamaşır Makineleri, Oyuncaklar", "tr"),
        ("服装, 男鞋, 厨房电器, 冰箱, 洗衣机, 智能手机, 户外家具, 儿童玩具, 图书, 办公用品", "zh"),
        ("USB-C, HDMI, DDR5, NVMe, SSD, GPU, CPU, RAM, PSU, NAS, RJ45, PCIe", "en"),
        ("Quercus robur, Acer rubrum, Pinus sylvestris, Betula pendula, Fagus sylvatica, Ulmus glabra", "en"),
        ("Pasta, Pizza, Espresso, Sushi, Tacos, Salsa, Tofu, Bread, Cheese, Drinks, Snacks", "en"),
        ("A1, A2, B1, B2, 100, 200, 300, X-9, Z-4, 007", "en"),
    ],
)
def test_detect_language(names, expected_language):
    assert detect_language(Concepts.from_names(names.split(", "))) == expected_language


def test_no_run_of_ten_english_categories_is_another_language():
    concepts = read_taxonomy(CATALOG).concepts
    samples = [concepts.take_rows(range(start, start + 10)) for start in range(0, len(concepts) - 10, 3)]
    assert set(map(detect_language, samples)) == {"en"}


def test_default_encoder_follows_the_language_and_an_explicit_one_wins(tmp_path, capsys):
    german_taxonomy = make_taxonomy_from_edges(GERMAN_NAMES.split(", "), [])

    def select_encoder(config, taxonomy=german_taxonomy):
        return select_language_settings(config, taxonomy, ProgressReporter()).encoder

    assert select_encoder(Config()) == MULTILINGUAL_ENCODER
    assert f"Language: de. Encoder: {MULTILINGUAL_ENCODER}" in capsys.readouterr().err
    assert select_encoder(make_config("best", seed=3)) == MULTILINGUAL_ENCODER
    assert select_encoder(make_config("taxoenrich")) == MULTILINGUAL_ENCODER
    assert select_encoder(make_config(), read_taxonomy(CATALOG)) == DEFAULT_ENCODER
    assert select_encoder(make_config(encoder=DEFAULT_ENCODER)) == DEFAULT_ENCODER
    assert select_encoder(make_config("paper")) == PRESETS["paper"].encoder
    encoder_file = save_text(tmp_path, "encoder.toml", f"encoder = '{SMALL_ENCODER}'")
    assert select_encoder(make_config(file=encoder_file)) == SMALL_ENCODER
    language_file = save_text(tmp_path, "language.toml", "[network]\nlanguage = 'en'")
    assert select_encoder(make_config(file=language_file)) == DEFAULT_ENCODER
