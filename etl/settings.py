"""Every setting that shapes a store."""

import codecs
import re
import zoneinfo
from fractions import Fraction
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from mgmi.features.errors import InputError
from mgmi.features.io.frozen import Frozen, Names, first_fault
from mgmi.features.store.store import MAX_PRICE_LEVELS

SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


def shares(value: object) -> object:
    return re.split("[/,]", value) if isinstance(value, str) else value


Share = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Settings(Frozen):
    """A list may also be given as one text with commas."""

    protocol: Literal["time", "cohhn", "srgnn"] = "time"
    """How sessions are filtered and split. The last two repeat published set-ups."""
    price_levels: int | None = Field(None, ge=1, le=MAX_PRICE_LEVELS)
    """By default the paper's for the source, or 10."""
    split: Annotated[tuple[Share, Share, Share], BeforeValidator(shares)] = (80, 10, 10)
    """The shares of sessions in train, valid and test."""
    test_days: float | None = Field(None, gt=0, le=36_500)
    """In place of `split`: test on the last days, and validate on as many before them."""
    min_item_count: int = Field(1, ge=1)
    """Drop items with fewer events than this in training."""
    fraction: str = "1"
    """Keep only this latest share of training, such as "1/64"."""
    ties: Literal["auto", "file", "hash", "basket"] = "auto"
    """What orders the events that have the same time. In a basket, nothing does."""
    events: Names = []
    """The event types to keep. By default cart and purchase for Cosmetics, and else all."""
    target_events: Names = []
    """The event types to predict. The others are then only context."""

    session: Names = []
    """The columns that together name a session."""
    user: str | None = None
    """The column of user ids. With no `session`, a user's pauses end their sessions."""
    gap: str | None = None
    """The longest pause within a session: "30m" by default."""
    item: str | None = None
    time: Names = []
    """The column of times; or two, date and time of day; or three, year, month and day."""
    price: str | None = None
    category: str | None = None
    event: str | None = None
    """The column of event types."""
    catalog: str | None = None
    """A file of items, with titles, prices, categories and further attributes."""
    title: str | None = None
    """The catalogue's column of titles."""
    attributes: Names = []
    """The columns to keep as attributes. By default brand, and all others of the catalogue."""

    time_format: str | None = None
    """A strptime pattern, "dmy", "mdy", "excel", or a unit since 1970. Else the data tells."""
    time_zone: str = "UTC"
    """The zone of times that name none."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of prices. By default the data tells."""
    encoding: str = "utf-8"

    @classmethod
    def of(cls, **settings: object) -> Self:
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            path, _, message, _ = first_fault(error)
            if path:
                message = f"--{path[0].replace('_', '-')} {settings[path[0]]}: {message}"
            raise InputError(f"{message}. See `mgmi etl --help`.") from None

    @property
    def gap_microseconds(self) -> int:
        gap = self.gap or "30m"
        return round(float(gap[:-1]) * SECONDS[gap[-1]] * 1e6)

    def changed(self, *names: str) -> list[str]:
        """The flags, of the named settings, that are not at their defaults."""
        fields = type(self).model_fields
        changed = [name for name in names if getattr(self, name) != fields[name].default]
        return ["--" + name.replace("_", "-") for name in changed]

    @field_validator("fraction")
    @classmethod
    def check_fraction(cls, text: str) -> str:
        if not re.fullmatch(r"\d*\.?\d+|\d+/[1-9]\d*", text) or not 0 < Fraction(text) <= 1:
            raise ValueError("give a share above 0 and up to 1, such as 1/64")
        return text

    @field_validator("gap")
    @classmethod
    def check_gap(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"\d{1,9}(\.\d+)?[smhd]", text):
            raise ValueError("give a number and s, m, h or d, such as 30m")
        return text

    @field_validator("time_format")
    @classmethod
    def check_time_format(cls, text: str | None) -> str | None:
        if text is not None and not re.search("%|^(dmy|mdy|excel|s|ms|us|ns)$", text):
            raise ValueError("give dmy, mdy, excel, s, ms, us, ns, or a pattern such as %d.%m.%Y")
        return text

    @field_validator("time_zone")
    @classmethod
    def check_zone(cls, name: str) -> str:
        if name != "UTC" and name not in zoneinfo.available_timezones():
            raise ValueError("give a zone's name, such as Europe/Berlin")
        return name

    @field_validator("encoding")
    @classmethod
    def check_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("give a text encoding, such as cp1252 or utf-16") from None
        return codecs.lookup(name).name

    @model_validator(mode="after")
    def check_together(self) -> Self:
        if not self.split[0]:
            raise ValueError("--split needs a share for training, as in 80/10/10")
        if self.title and not self.catalog:
            raise ValueError("--title names a column of the --catalog file")
        if len(self.time) > 3:
            raise ValueError("--time takes one column, or date and time, or year, month and day")
        for first, second in [("split", "test_days"), ("session", "gap")]:
            if len(flags := self.changed(first, second)) == 2:
                raise ValueError(f"give {flags[0]} or {flags[1]}, not both")
        foreign = [] if self.protocol == "srgnn" else self.changed("fraction")
        if self.protocol != "time":
            foreign += self.changed("split", "test_days", "min_item_count", "ties", "target_events")
        if foreign:
            raise ValueError(f"{foreign[0]} does not go with the {self.protocol} protocol")
        return self
