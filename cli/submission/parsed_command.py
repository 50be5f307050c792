"""A command line that is parsed but not yet run, with the roles of its path parameters."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast, get_args

import typer
from typer.core import TyperCommand, TyperGroup

from ...core.errors import InputError
from ...core.storage_path import StoragePath
from ...jobs.output_directory import COMPARISON_COMMAND, STATE_DIRECTORY
from ..options import list_compared_runs
from ..path_role import PathRole

_NON_SUBMITTABLE_COMMANDS = ("submit", "job")


@dataclass(frozen=True)
class ParsedCommand:
    """A subcommand of `taxograft` and its parameter values."""

    name: str
    """Such as "complete" or "relations train"."""
    context: typer.Context
    """Its `params` holds the values by parameter name."""

    @classmethod
    def from_arguments(cls, root_command: TyperGroup, arguments: list[str]) -> ParsedCommand:
        """Parse `arguments`, which exclude the program name."""
        commands = dict(_iter_submittable_commands(root_command))
        word_count = 2 if any(name.startswith(f"{arguments[0]} ") for name in commands) else 1
        name = " ".join(arguments[:word_count])
        if name not in commands:
            raise InputError(
                f"{name!r} is not a command that can be submitted. Choose from: {', '.join(commands)}."
            )
        context = commands[name].make_context(f"taxograft {name}", arguments[word_count:])
        return cls(name, cast(typer.Context, context))

    def get_path_roles(self) -> dict[str, PathRole]:
        """Return the role of each path parameter that has a value, by parameter name."""
        assert self.context.command.callback
        parameters = inspect.signature(self.context.command.callback).parameters
        return {
            name: marker
            for name, parameter in parameters.items()
            for marker in get_args(parameter.annotation)
            if isinstance(marker, PathRole) and self.context.params.get(name)
        }

    def find_path(self, role: PathRole) -> StoragePath | None:
        """Return the value of the parameter that has the output role `role`, if there is one."""
        for name, declared_role in self.get_path_roles().items():
            if declared_role is role:
                return StoragePath.from_uri(self.context.params[name])
        return None

    def get_probe_directory(self) -> StoragePath | None:
        """Return the directory in which a probe file tests access to the output, or None if there is no output."""
        if output_directory := self.find_path(PathRole.OUTPUT_DIRECTORY):
            return output_directory / STATE_DIRECTORY
        if output_file := self.find_path(PathRole.OUTPUT_FILE):
            return output_file.parent
        return None

    def get_owner_name(self) -> str:
        """Return the command name that the output directory records as its owner."""
        values = self.context.params
        if self.name == "evaluate" and len(list_compared_runs(values["preset"], values["seeds"])) > 1:
            return COMPARISON_COMMAND
        return self.name

    def run_command(self) -> None:
        """Run the command in this process."""
        with self.context:
            self.context.command.invoke(self.context)


def _iter_submittable_commands(group: TyperGroup, prefix: str = "") -> Iterator[tuple[str, TyperCommand]]:
    for name, command in group.commands.items():
        if name in _NON_SUBMITTABLE_COMMANDS:
            continue
        if isinstance(command, TyperGroup):
            yield from _iter_submittable_commands(command, f"{prefix}{name} ")
        elif isinstance(command, TyperCommand):
            yield f"{prefix}{name}", command
