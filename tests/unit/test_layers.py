"""The import rules of the source tree. They are checked statically, and cover function-level and typing imports."""

import ast
import re
import tomllib
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx
import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
LAYER_BY_PACKAGE = {
    "core": 0,
    "taxonomy": 1,
    "model": 2,
    "relations": 3,
    "distributed": 4,
    "jobs": 5,
    "api": 6,
    "cli": 6,
}
FORBIDDEN_LIBRARIES = {
    "core": ("ray", "deepspeed", "transformers"),
    "taxonomy": ("ray", "deepspeed", "torch", "transformers"),
    "model": ("ray", "deepspeed", "spacy"),
    "relations": ("ray", "deepspeed"),
    "jobs": ("ray", "deepspeed"),
    "api": ("ray", "deepspeed"),
}
ARCHITECTURES = ("taxograft.model.feature_ranker", "taxograft.model.taxoenrich", "taxograft.model.reranker")
ARCHITECTURE_INDEPENDENT_PACKAGES = (
    "taxograft.model.postprocessing",
    "taxograft.model.ranking",
    "taxograft.model.text",
    "taxograft.model.training",
)
TRAINING_STAGES = ("taxograft.jobs.stages.completion_training", "taxograft.jobs.stages.reranker_training")
COMPATIBILITY_MODULE = "taxograft.distributed.ray_compat"
PRIVATE_API_PATTERN = re.compile(r"(ray|deepspeed)(\.\w+)*\.(?!__version__)_")


@cache
def find_source_files():
    """Return each source file by the name of its module."""
    files = [REPOSITORY_ROOT / "__init__.py"]
    for package in LAYER_BY_PACKAGE:
        files.extend((REPOSITORY_ROOT / package).rglob("*.py"))
    return {get_module_name(file): file for file in files}


def get_module_name(file):
    parts = file.relative_to(REPOSITORY_ROOT).with_suffix("").parts
    return ".".join(["taxograft", *parts]).removesuffix(".__init__")


def get_package_name(file):
    return get_module_name(file.with_name("__init__.py"))


def find_imported_names(source, package):
    """Return the absolute dotted name of everything that `source` imports, and of their attributes that it reads."""
    nodes = list(ast.walk(ast.parse(source)))
    imported_names, full_name_by_alias = set(), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                imported_names.add(alias.name)
                top_level_name = alias.name.partition(".")[0]
                full_name_by_alias[alias.asname or top_level_name] = (
                    alias.name if alias.asname else top_level_name
                )
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                imported_names.add(f"{module}.{alias.name}")
                full_name_by_alias[alias.asname or alias.name] = f"{module}.{alias.name}"
    for node in nodes:
        if isinstance(node, ast.Attribute):
            alias, _, attributes = ast.unparse(node).partition(".")
            if alias in full_name_by_alias:
                imported_names.add(f"{full_name_by_alias[alias]}.{attributes}")
    return imported_names


@cache
def list_imports():
    """Return (importing module, imported name) for the whole source tree."""
    return [
        (module, name)
        for module, file in find_source_files().items()
        for name in sorted(find_imported_names(file.read_text(encoding="utf-8"), get_package_name(file)))
    ]


@cache
def build_import_graph():
    """Return the imports between source modules. An imported name belongs to its longest prefix that is a module."""
    graph = nx.DiGraph()
    for module, name in list_imports():
        if is_within(name, "taxograft"):
            while name not in find_source_files():
                name = name.rpartition(".")[0]
            graph.add_edge(module, name)
    return graph


def is_within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def test_find_imported_names_resolves_relative_and_nested_imports():
    source = "import ray.data\nfrom . import a\ndef f():\n    from ..model.b import c as d\n    ray._private, d.e\n"
    assert find_imported_names(source, "taxograft.jobs") == {
        "ray.data",
        "ray._private",
        "taxograft.jobs.a",
        "taxograft.model.b.c",
        "taxograft.model.b.c.e",
    }
    assert build_import_graph().has_edge("taxograft.jobs.complete", "taxograft.jobs.context")


def test_packages_import_only_lower_layers():
    violations = []
    for importer, imported in build_import_graph().edges:
        if importer == "taxograft":
            continue  # The root exports the public names of every layer.
        importer_package = importer.split(".")[1]
        imported_package = "api" if imported == "taxograft" else imported.split(".")[1]
        is_lower = LAYER_BY_PACKAGE[imported_package] < LAYER_BY_PACKAGE[importer_package]
        is_version_import = (importer, imported) == ("taxograft.cli.app", "taxograft")
        if not (is_lower or imported_package == importer_package or is_version_import):
            violations.append((importer, imported))
    assert violations == []


@pytest.mark.parametrize("package", FORBIDDEN_LIBRARIES)
def test_package_imports_no_forbidden_library(package):
    imports = [(module, name) for module, name in list_imports() if is_within(module, f"taxograft.{package}")]
    assert imports
    assert [
        (module, name) for module, name in imports if is_within(name, *FORBIDDEN_LIBRARIES[package])
    ] == []


def test_shared_model_packages_import_no_architecture():
    violations = [
        (importer, imported)
        for importer, imported in build_import_graph().edges
        if is_within(importer, *ARCHITECTURE_INDEPENDENT_PACKAGES) and is_within(imported, *ARCHITECTURES)
    ]
    assert violations == []


def test_outside_model_only_training_stages_import_an_architecture():
    violations = [
        (importer, imported)
        for importer, imported in build_import_graph().edges
        if is_within(imported, *ARCHITECTURES)
        and not is_within(importer, "taxograft.model", *TRAINING_STAGES)
    ]
    assert violations == []


def test_import_graph_is_acyclic():
    graph = build_import_graph()
    assert [sorted(modules) for modules in nx.strongly_connected_components(graph) if len(modules) > 1] == []


def test_source_does_not_import_unittest_mock():
    assert [(module, name) for module, name in list_imports() if is_within(name, "unittest", "mock")] == []


def test_private_ray_and_deepspeed_apis_are_used_only_in_ray_compat():
    modules = {module for module, name in list_imports() if PRIVATE_API_PATTERN.match(name)}
    assert modules == {COMPATIBILITY_MODULE}


def test_pyproject_lists_every_source_package():
    pyproject = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    packages = {get_package_name(file) for file in find_source_files().values()}
    assert sorted(pyproject["tool"]["setuptools"]["packages"]) == sorted(packages)
    assert packages <= find_source_files().keys(), "A package has no __init__.py."


def test_every_top_level_package_has_a_layer():
    assert {file.parent.name for file in REPOSITORY_ROOT.glob("*/__init__.py")} == LAYER_BY_PACKAGE.keys()
