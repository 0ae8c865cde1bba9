"""The one error that means "your input, not our bug"."""


class InputError(Exception):
    """Bad input. The message says what was found, where, and what to do."""
