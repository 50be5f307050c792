import inspect
from typing import get_args

import pytest
from typer.main import get_command

from taxograft.cli.app import app
from taxograft.cli.path_role import PathRole
from taxograft.cli.submission.parsed_command import ParsedCommand
from taxograft.jobs.output_directory import COMPARISON_COMMAND

ROOT_COMMAND = get_command(app)
PATH_METAVARS = {"FILE", "DIR", "TAXONOMY", "CONCEPTS", "DECISIONS", "MODEL", "PAIRS", "DATASET", "CORPUS..."}


def parse_command(command_line):
    return ParsedCommand.from_arguments(ROOT_COMMAND, command_line.split())


def test_every_path_parameter_declares_its_role():
    commands = [*ROOT_COMMAND.commands.values(), *ROOT_COMMAND.commands["relations"].commands.values()]
    path_parameters = [
        (command, parameter.name)
        for command in commands
        for parameter in command.params
        if parameter.metavar in PATH_METAVARS or parameter.name in ("encoder", "parser")
    ]
    assert len(path_parameters) > 30
    for command, name in path_parameters:
        markers = get_args(inspect.signature(command.callback).parameters[name].annotation)
        assert any(isinstance(marker, PathRole) for marker in markers), f"{command.name}: {name}"


@pytest.mark.parametrize(
    ("command_line", "expected_directory"),
    [
        ("train t.csv --out /runs/first", "/runs/first/.taxograft"),
        ("relations extract corpus --out /runs/paths", "/runs/paths/.taxograft"),
        ("apply t.csv d.csv --out /runs/new.csv", "/runs"),
        ("relations predict model pairs --out /runs/pairs.tsv", "/runs"),
        ("relations plot model pairs --out /runs/pairs.png", "/runs"),
    ],
)
def test_probe_directory_follows_the_output_role(command_line, expected_directory):
    assert parse_command(command_line).get_probe_directory().path == expected_directory


def test_command_without_output_has_no_probe_directory():
    assert parse_command("inspect t.csv").get_probe_directory() is None


@pytest.mark.parametrize(
    ("options", "expected_owner"),
    [
        ("", "evaluate"),
        ("--seeds 2", COMPARISON_COMMAND),
        ("--preset tmn --preset paper", COMPARISON_COMMAND),
    ],
)
def test_evaluation_of_several_runs_is_owned_by_the_comparison_command(options, expected_owner):
    assert parse_command(f"evaluate t.csv --out o {options}").get_owner_name() == expected_owner
