"""Escapes users' text for a terminal."""

from rich.text import Text


def escape_terminal_text(text: str, style: str = "") -> Text:
    """Return `text` in a form in which neither rich markup nor a terminal escape sequence has any effect."""
    escaped = (character if character.isprintable() else ascii(character)[1:-1] for character in text)
    return Text("".join(escaped), style)
