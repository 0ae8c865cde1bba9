"""Every setting that shapes a store."""

import codecs
import re
import zoneinfo
from datetime import date, datetime, timedelta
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


def iso_text(value: object) -> object:
    return value.isoformat() if isinstance(value, date) else value


Moment = Annotated[str | None, BeforeValidator(iso_text)]
Share = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Settings(Frozen):
    """The options of a build, checked and with their defaults. `Options` says what each means."""

    protocol: Literal["time", "cohhn", "srgnn", "leave-one-out"] = "time"
    price_levels: int | None = Field(None, ge=1, le=MAX_PRICE_LEVELS)
    split: Annotated[tuple[Share, Share, Share], BeforeValidator(shares)] = (80, 10, 10)
    test_days: float | None = Field(None, gt=0, le=36_500)
    min_item_count: int = Field(1, ge=1)
    fraction: str = "1"
    ties: Literal["auto", "file", "hash", "basket"] = "auto"
    events: Names = []
    target_events: Names = []
    where: str | None = None
    since: Moment = None
    until: Moment = None

    columns: Names = []
    session: Names = []
    user: str | None = None
    gap: str | None = None
    item: str | None = None
    time: Names = []
    price: str | None = None
    category: str | None = None
    event: str | None = None
    catalog: str | None = None
    catalog_item: str | None = None
    catalog_encoding: str = "utf-8"
    title: str | None = None
    attributes: Names = []

    time_format: str | None = None
    time_zone: str = "UTC"
    decimal: Literal[".", ","] | None = None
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
    def follows_a_script(self) -> bool:
        """Whether rows stay as a paper's own script leaves them: copies, ties and all."""
        return self.protocol in ("cohhn", "srgnn")

    @property
    def by_sequence(self) -> bool:
        """Whether all that a user did is one sequence, whose last events are held out."""
        return self.protocol == "leave-one-out"

    @property
    def gap_microseconds(self) -> int:
        gap = self.gap or "30m"
        return round(float(gap[:-1]) * SECONDS[gap[-1]] * 1e6)

    @property
    def period(self) -> tuple[int | None, int | None]:
        """The first microsecond to keep, and the first after that to drop. Days count whole."""

        def instant(text: str, is_end: bool) -> int:
            moment = datetime.fromisoformat(text)
            if is_end:
                moment += timedelta(days=1) if len(text) <= 10 else timedelta(microseconds=1)
            moment = moment.replace(tzinfo=moment.tzinfo or zoneinfo.ZoneInfo(self.time_zone))
            return round(moment.timestamp() * 1e6)

        since, until = self.since, self.until
        return instant(since, False) if since else None, instant(until, True) if until else None

    def changed(self, *names: str) -> list[str]:
        """Return the flags of those named settings that are not at their defaults."""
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

    @field_validator("since", "until")
    @classmethod
    def check_moment(cls, text: str | None) -> str | None:
        try:
            if text is None or 1 < datetime.fromisoformat(text).year < 9999:
                return text
        except ValueError:
            pass
        raise ValueError("give a date such as 2024-07-13, or a time such as '2024-07-13 15:00'")

    @field_validator("time_zone")
    @classmethod
    def check_zone(cls, name: str) -> str:
        if name != "UTC" and name not in zoneinfo.available_timezones():
            raise ValueError("give a zone's name, such as Europe/Berlin")
        return name

    @field_validator("encoding", "catalog_encoding")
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
        if not self.catalog and (flags := self.changed("title", "catalog_item")):
            raise ValueError(f"{flags[0]} names a column of the --catalog file")
        since, until = self.period
        if since is not None and until is not None and since >= until:
            raise ValueError("--since is after --until")
        if len(self.time) > 3:
            raise ValueError("--time takes one column, or date and time, or year, month and day")
        for first, second in [("split", "test_days"), ("session", "gap")]:
            if len(flags := self.changed(first, second)) == 2:
                raise ValueError(f"give {flags[0]} or {flags[1]}, not both")
        foreign = [] if self.protocol == "srgnn" else self.changed("fraction")
        if self.protocol != "time":
            foreign += self.changed("split", "test_days", "min_item_count", "target_events")
        if self.follows_a_script:
            foreign += self.changed("ties")
        elif self.by_sequence and self.ties == "basket":
            foreign.append("--ties basket")
        if self.by_sequence:
            foreign += self.changed("gap")
        if foreign:
            raise ValueError(f"{foreign[0]} does not go with the {self.protocol} protocol")
        return self
