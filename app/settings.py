"""Settings, from the environment or a `.env` file."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tastegraph.app.domain.values import parse_scale
from tastegraph.app.errors import InvalidInput, quoted
from tastegraph.models.data.scale import Scale

PREFIX = "TASTEGRAPH_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_file=".env", env_ignore_empty=True, extra="ignore")

    home: Path = Field(default_factory=lambda: user_data_path("tastegraph", appauthor=False))
    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    device: str = "auto"
    scale: Annotated[Scale | None, NoDecode] = None
    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None
    auto_retrain: bool = True
    log_requests: bool = False
    cache_ttl: float = Field(60, ge=0, le=86_400, allow_inf_nan=False)

    @classmethod
    def load(cls, **given: Any) -> Self:
        """What is `given` takes the place of the environment's."""
        if unknown := sorted(given.keys() - cls.model_fields.keys()):
            raise InvalidInput(f"{unknown[0]}: there is no such setting")
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            name = f"{PREFIX}{str(first['loc'][0]).upper()}: " if first["loc"] else ""
            raise InvalidInput(name + first["msg"].removeprefix("Value error, ")) from None

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("device")
    @classmethod
    def _known_device(cls, name: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
            raise ValueError(f"write auto, cpu, cuda or cuda:N, not {name!r}")
        return name

    @field_validator("scale", mode="before")
    @classmethod
    def _parse_scale(cls, text: object) -> object:
        return text if text is None else parse_scale(str(text))

    @field_validator("redis_url")
    @classmethod
    def _usable_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("must start with redis://, rediss:// or unix://")
        try:
            parts = urlsplit(url.get_secret_value() if url else "")
            misread = "@" in parts.path + parts.fragment or parts.port == 0
        except ValueError:
            misread = True
        unusable = (
            [] if misread else [name for name, value in parse_qsl(parts.query) if not _takes(parts.scheme, name, value)]
        )
        # After a ? in the password, the rest of it would be shown as an option.
        if misread or (unusable and "@" in parts.query and "@" not in parts.netloc):
            raise ValueError("its host or port cannot be read; percent-encode any / ? or # in the password")
        if unusable:
            raise ValueError(f"the option {quoted(unusable[0])} is unknown, or its value cannot be used; remove it")
        return url

    @model_validator(mode="after")
    def _distinct_keys(self) -> Self:
        if self.api_key and self.api_key == self.admin_key:
            raise ValueError(f"{PREFIX}API_KEY and {PREFIX}ADMIN_KEY must differ, or every client is an admin")
        return self

    @property
    def admin_key_file(self) -> Path:
        return self.home / "admin.key"

    def make_home(self) -> Path:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.home

    def resolve_admin_key(self) -> str:
        """The key that was set, or else the one in `admin.key`, generated on first use."""
        if self.admin_key:
            return self.admin_key.get_secret_value()
        if not self.admin_key_file.exists():
            # Linking a finished private file lets several processes start at once and agree on one key.
            with tempfile.NamedTemporaryFile("w", dir=self.make_home()) as draft, suppress(FileExistsError):
                print(secrets.token_urlsafe(32), file=draft, flush=True)
                os.link(draft.name, self.admin_key_file)
        if key := self.admin_key_file.read_text().strip():
            return key
        raise InvalidInput(f"{self.admin_key_file} is empty. Delete it, and a new key is generated.")


def _takes(scheme: str, option: str, value: str) -> bool:
    """Whether the cache can work with an option of a Redis URL. redis-py itself would not look until the first use."""
    from redis.asyncio import ConnectionPool

    try:
        pool = ConnectionPool.from_url(f"{scheme}://?{urlencode({option: value})}")
        # This makes the object, and connects to nothing.
        pool.make_connection().encoder.encode("key")  # type: ignore[no-untyped-call]
    except Exception:
        return False
    # Entries are bytes.
    return not pool.connection_kwargs.get("decode_responses")
