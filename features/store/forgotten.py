"""The users whom a store was told to forget: `forgotten.json`, which holds no id in the clear."""

import hashlib
import secrets
from collections.abc import Iterable
from pathlib import Path

from pydantic import Field, ValidationError

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import read_entry
from mgmi.features.io.frozen import Frozen

FORGOTTEN = "forgotten.json"


class Forgotten(Frozen):
    """A salted SHA-256 of each id. It outlasts a rebuild of the store, as the runs do."""

    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    digests: list[str] = Field(default_factory=list)

    @classmethod
    def of(cls, store: Path) -> Forgotten:
        text = read_entry(store, FORGOTTEN)
        try:
            return cls() if text is None else cls.model_validate_json(text)
        except ValidationError:
            raise InputError(
                f"{store / FORGOTTEN} is damaged. Restore it, or delete it and run mgmi forget "
                "again for each of its users."
            ) from None

    def digest(self, user_id: str) -> str:
        return hashlib.sha256(f"{self.salt}:{user_id}".encode()).hexdigest()

    def among(self, user_ids: Iterable[str]) -> list[str]:
        """Return those of the ids that are forgotten."""
        digests = set(self.digests)
        return [user_id for user_id in user_ids if self.digest(user_id) in digests]

    def adding(self, user_ids: Iterable[str]) -> Forgotten:
        return Forgotten(
            salt=self.salt, digests=sorted({*self.digests, *map(self.digest, user_ids)})
        )

    def write(self, draft: Path) -> None:
        (draft / FORGOTTEN).write_bytes(self.model_dump_json(indent=2).encode())
