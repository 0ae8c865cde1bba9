"""The base of everything that is checked on the way in, and saved as JSON."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """Refuses unknown keys, and cannot be changed."""

    model_config = ConfigDict(extra="forbid", frozen=True)
