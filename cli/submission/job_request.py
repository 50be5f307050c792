"""The serialized form of a submitted command. It is uploaded as a file, so no shell interprets its arguments."""

import json
from dataclasses import asdict, dataclass, field

from typer.core import TyperGroup

from .parsed_command import ParsedCommand

REQUEST_FILE = "job_request.json"


@dataclass
class JobRequest:
    """What the cluster needs to run a command."""

    arguments: list[str]
    """The command line as typed, without the program name."""
    path_overrides: dict[str, str | list[str]] = field(default_factory=dict)
    """The value of each path parameter on the cluster, by parameter name."""
    probe_file_name: str | None = None
    """The file that the client has created in the command's probe directory."""

    @classmethod
    def from_json(cls, text: str) -> JobRequest:
        """Deserialize the result of `to_json`."""
        return cls(**json.loads(text))

    def to_json(self) -> str:
        """Serialize the request."""
        return json.dumps(asdict(self))

    def parse_command(self, root_command: TyperGroup) -> ParsedCommand:
        """Return the parsed command, with `path_overrides` applied."""
        command = ParsedCommand.from_arguments(root_command, self.arguments)
        command.context.params.update(self.path_overrides)
        return command
