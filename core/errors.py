"""Errors that are reported to the user as one message, without a traceback."""


class InputError(Exception):
    """The user's input is invalid. The message names the file, line, cause and fix. Exit status 2."""


class JobError(Exception):
    """The input is valid, but the job failed. Exit status 1."""
