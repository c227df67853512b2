"""The `[mqtt]` table."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from fermwatch_device.errors import InputError

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
Name = Annotated[str, Meta(pattern=f"^{NAME}$(?!\n)")]


class BrokerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    url: str = "mqtt://127.0.0.1:1883"
    protocol: Literal["5", "3.1.1"] = "5"
    username: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    allow_cleartext_password: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    backfill_rate: Annotated[int, Meta(ge=1)] = 1000  # messages a second
    home_assistant: bool = False
    home_assistant_prefix: Name = "homeassistant"
    home_assistant_user: Name = "homeassistant"

    def __post_init__(self) -> None:
        # No message here repeats the URL, which may hold a password.
        if "@" in self.url:
            raise ValueError("keep the login out of `url`: use `username` and `password_file`")
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("mqtt", "mqtts") and self.host.encode("idna") and self.port
        except ValueError:
            valid = False
        if not valid or parts.path.strip("/") or parts.query or parts.fragment:
            raise ValueError("`url` must be mqtt://HOST:PORT or mqtts://HOST:PORT")
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("certificates are given, but `url` does not start with mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if self.password_file and self.password_env:
            raise ValueError("give `password_file` or `password_env`, not both")
        if (self.password_file or self.password_env) and not self.username:
            raise ValueError("a password needs `username`")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or (8883 if self.tls else 1883)

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    def password(self) -> str | None:
        if self.password_file:
            try:
                return self.password_file.read_text("utf-8-sig", "replace").rstrip("\r\n")
            except OSError as error:  # without the path, which may be the password by mistake
                hint = "; use sudo, or log in with --user" * isinstance(error, PermissionError)
                raise InputError(
                    f"`password_file` cannot be read: {error.strerror}{hint}"
                ) from None
        if self.password_env and self.password_env not in os.environ:
            raise InputError("the variable that `password_env` names is not set")
        return os.environ[self.password_env] if self.password_env else None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
