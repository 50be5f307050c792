"""`taxograft apply`: writes a copy of the taxonomy with the decisions applied."""

import tempfile

from rich.console import Console

from ..core.errors import InputError
from ..core.storage_path import PathLike, StoragePath
from ..core.text import format_for_message
from ..taxonomy.editing.decisions import Decisions, read_decisions
from ..taxonomy.editing.patch_builder import PatchBuilder
from ..taxonomy.editing.verification import VerificationError, is_same_content, verify_result
from ..taxonomy.formats.loader import load_taxonomy
from ..taxonomy.formats.options import ReadOptions
from ..taxonomy.formats.records import MAIN_FILE, TaxonomyRecords
from ..taxonomy.formats.table_input import TableInput, resolve_table_input
from ..taxonomy.formats.text_file import get_format_suffix
from ..taxonomy.patch import TaxonomyPatch
from ..taxonomy.taxonomy import PATH_SEPARATOR
from .terminal_text import escape_terminal_text


def apply(
    taxonomy: TableInput, decisions: TableInput, out: PathLike, *, options: ReadOptions = ReadOptions()
) -> None:
    """Write `taxonomy` with `decisions` applied to the file `out`, in the same format, and print the changes.

    Raises:
        InputError: A decision is invalid, the result would differ from the input in anything but the
            decisions, or `out` exists with other content. Nothing is written in those cases.
    """
    input_path, output_path = resolve_table_input(taxonomy, "taxonomy"), StoragePath.from_uri(out)
    loaded = load_taxonomy(input_path, options)
    records, parsed_decisions = loaded.records, read_decisions(resolve_table_input(decisions, "decisions"))
    builder = PatchBuilder(loaded, parsed_decisions)
    patch = builder.build_patch()

    is_copy = not patch and records.is_copyable
    content_by_suffix = {MAIN_FILE: input_path.read_bytes()} if is_copy else records.serialize_patched(patch)
    content_by_name = _name_output_files(content_by_suffix, input_path, output_path)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = StoragePath.from_uri(temporary_directory)
        for name, content in content_by_name.items():
            (directory / name).write_bytes(content)
        try:
            result = load_taxonomy(directory / output_path.name, options).records
            verification_warnings = verify_result(records, patch, result)
        except (InputError, VerificationError) as error:
            cause = str(error).replace(f"{temporary_directory}/", "")
            raise InputError(
                f"The format of {input_path} cannot hold these decisions, so nothing was written: {cause}"
            ) from None
        written_paths = _write_output_files(content_by_name, input_path, output_path, result, options)

    console = Console(soft_wrap=True, highlight=False)
    _print_changes(console, patch, builder.present_ids, shows_ids=records.has_ids)
    console.print(_format_counts(patch, builder.present_ids, parsed_decisions))
    write_warnings = [] if is_copy else records.write_warnings
    for warning in dict.fromkeys(
        [
            *records.warnings,
            *parsed_decisions.warnings,
            *builder.warnings,
            *write_warnings,
            *verification_warnings,
        ]
    ):
        console.print(escape_terminal_text(warning, "yellow"))
    console.print(escape_terminal_text(f"Result: {', '.join(map(str, written_paths))}"))


def _get_full_suffix(path: StoragePath) -> str:
    """Return the format's suffix, followed by that of any compression."""
    return get_format_suffix(path).removesuffix(path.suffix) + path.suffix


def _name_output_files(
    content_by_suffix: dict[str, bytes], input_path: StoragePath, output_path: StoragePath
) -> dict[str, bytes]:
    """Return the contents by file name. A format of several files shares the stem of `output_path`."""
    content_by_suffix = {
        _get_full_suffix(input_path) if suffix == MAIN_FILE else suffix: content
        for suffix, content in content_by_suffix.items()
    }
    output_suffix = _get_full_suffix(output_path)
    if output_suffix not in content_by_suffix:
        raise InputError(
            f"{input_path} is written back as {next(iter(content_by_suffix))!r}. Give --out that suffix."
        )
    stem = output_path.name[: len(output_path.name) - len(output_suffix)]
    return {
        output_path.name if suffix == output_suffix else stem + suffix: content
        for suffix, content in content_by_suffix.items()
    }


def _write_output_files(
    content_by_name: dict[str, bytes],
    input_path: StoragePath,
    output_path: StoragePath,
    result: TaxonomyRecords,
    options: ReadOptions,
) -> list[StoragePath]:
    """Write the files that do not exist yet, unless one exists with other content. Return all their paths."""
    paths = [
        output_path if name == output_path.name else output_path.with_name(name) for name in content_by_name
    ]
    for path, content in zip(paths, content_by_name.values()):
        if path.path == input_path.path:
            raise InputError(f"{output_path} would overwrite the input {input_path}. Give --out a new name.")
        is_different = path.exists() and (path.is_directory() or path.read_bytes() != content)
        if is_different and not _has_same_content(output_path, result, options):
            raise InputError(f"{path} exists and has other content. Remove it, or give --out a new name.")
    for path, content in zip(paths, content_by_name.values()):
        try:
            if not path.exists():
                path.write_bytes(content)
        except OSError as error:
            raise InputError(f"{path} cannot be written ({error}). Give --out another path.") from None
    return paths


def _has_same_content(path: StoragePath, result: TaxonomyRecords, options: ReadOptions) -> bool:
    try:
        return is_same_content(load_taxonomy(path, options).records, result)
    except InputError:
        return False


def _print_changes(console: Console, patch: TaxonomyPatch, present_ids: list[str], shows_ids: bool) -> None:
    def format_path(concept_id: str) -> str:
        return PATH_SEPARATOR.join(patch.get_name_path(concept_id)) or "the top level"

    def print_line(label: str, text: str, style: str) -> None:
        console.print(escape_terminal_text(f"{label:<9}{text}", style))

    for addition in patch.additions.values():
        for parent_id in addition.parent_ids:
            path = PATH_SEPARATOR.join([*patch.get_name_path(parent_id), addition.name])
            print_line("Added", f"{path}  [{addition.id}]" if shows_ids else path, "green")
    for child_id, old_parent_id, new_parent_id in patch.iter_moves():
        origin = "also" if old_parent_id is None else f"from {format_path(old_parent_id)}, now"
        print_line(
            "Moved", f"{patch.get_name(child_id)}: {origin} under {format_path(new_parent_id)}", "cyan"
        )
    for concept_id, synonyms in patch.new_synonyms.items():
        synonym_list = ", ".join(map(format_for_message, synonyms))
        print_line("Merged", f"{synonym_list} into {format_path(concept_id)}", "cyan")
    for concept_id in present_ids:
        print_line("Present", format_path(concept_id), "dim")


def _format_counts(patch: TaxonomyPatch, present_ids: list[str], decisions: Decisions) -> str:
    counts = {"added": len(patch.additions), "moved": len(patch.moves)}
    if decisions.merges:
        counts["merged"] = len(patch.new_synonyms)
    counts |= {
        "present": len(present_ids),
        "rejected": len(decisions.rejected_ids),
        "undecided": len(decisions.undecided_ids),
    }
    return ", ".join(f"{count:,} {label}" for label, count in counts.items()) + "."
