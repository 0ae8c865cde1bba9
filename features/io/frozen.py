"""Checking values on the way in: the base class, lists given as text, and the wording of faults."""

from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError


class Frozen(BaseModel):
    """A value that refuses unknown keys, cannot be changed, and is saved as JSON."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def split_commas[T](value: str | T) -> list[str] | T:
    """Split a text at its commas, and trim each part. Any other value is returned as it is."""
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(split_commas)]
"""A list of names, which may be given as one text with commas."""


class Fault(NamedTuple):
    """The first thing that pydantic found wrong."""

    path: list[str]
    """The field, then the places inside it. It is empty for a fault of the whole value."""
    given: object
    message: str
    unknown_key: bool


def first_fault(error: ValidationError) -> Fault:
    """Put pydantic's report into the parts that a one-line message is made of."""
    fault = error.errors(include_url=False)[0]
    return Fault(
        path=[str(place) for place in fault["loc"]],
        given=fault["input"],
        message=fault["msg"].removeprefix("Value error, "),
        unknown_key=fault["type"] == "extra_forbidden",
    )
