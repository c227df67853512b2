"""The settings of an OPC UA instrument."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from fermwatch_device.brokers.logins import check_login, is_loopback
from fermwatch_device.drivers.mapped import MAX_QUANTITIES, Mapped, units_of
from fermwatch_device.durations import Duration
from fermwatch_device.instrument import Instrument
from fermwatch_device.samples import SPECTRUM, AxisUnit, Position
from fermwatch_device.units import Quantity

USUAL_PORT = 4840
_NODE_ID = r"(?:ns=\d{1,4};|nsu=[^;]+;)?(?:i=\d{1,10}|s=.+|g=[-0-9A-Fa-f]{36}|b=[\w+/=]+)"


class Variable(Mapped, frozen=True):
    id: str
    max_age: Duration | None = None  # a value that has not changed for this long has failed
    # For a spectrum:
    axis: str = ""  # the id of an array with its wavelengths
    first: Position | None = None  # or, with `last`, an evenly spaced axis
    last: Position | None = None
    axis_unit: AxisUnit = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        for node_id in (self.id, *filter(None, [self.axis])):
            if not re.fullmatch(_NODE_ID, node_id):
                raise ValueError(f'{node_id!r} is no node id: write it as "ns=2;s=FV1.DO"')
        if (self.first is None) != (self.last is None) or (self.axis and self.first is not None):
            raise ValueError("give either first and last, or axis")
        if self.first is not None and self.first == self.last:
            raise ValueError("first and last must differ")
        if self.axis_unit and not self.has_axis:
            raise ValueError("axis_unit needs an axis: give first and last, or axis")

    @property
    def has_axis(self) -> bool:
        return bool(self.axis) or self.first is not None

    @property
    def has_checks(self) -> bool:
        return bool(self.invalid) or (self.max_age, self.min, self.max) != (None, None, None)


class OpcUaSettings(Instrument, frozen=True, kw_only=True):
    url: str
    nodes: Annotated[dict[Quantity, Variable], Meta(min_length=1, max_length=MAX_QUANTITIES)]
    timeout: Duration = Duration(3)  # for one answer
    username: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    allow_cleartext_password: bool = False
    # With these three, the connection is signed and encrypted.
    cert_file: Path | None = None
    key_file: Path | None = None
    server_cert_file: Path | None = None  # no other server is believed
    policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = (
        "Basic256Sha256"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_url()
        self._check_security()
        if SPECTRUM in self.nodes and len(self.nodes) > 1:
            raise ValueError("a spectrum has a pace of its own: give it an instrument of its own")
        if (spectrum := self.nodes.get(SPECTRUM)) and spectrum.has_checks:
            raise ValueError("`max_age`, `min`, `max` and `invalid` are not for nodes.spectrum")
        if any(one.has_axis for name, one in self.nodes.items() if name != SPECTRUM):
            raise ValueError("only nodes.spectrum has an axis")
        if not find_spec("asyncua"):
            raise ValueError(
                "opcua needs an extra. In the Fermwatch folder: pip install '.[plant]'"
            )

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def endpoint(self) -> str:
        """The URL, with its port."""
        parts = urlsplit(self.url)
        netloc = parts.netloc if parts.port else f"{parts.netloc.rstrip(':')}:{USUAL_PORT}"
        return parts._replace(netloc=netloc).geturl()

    def measures(self) -> dict[str, str]:
        return units_of(self.nodes)

    def _check_url(self) -> None:
        # No message here repeats the URL, which may hold a password.
        if "@" in self.url:
            raise ValueError("keep the login out of `url`: use `username` and `password_file`")
        try:
            valid = self.endpoint.startswith("opc.tcp://") and self.host.encode("idna")
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("`url` must be opc.tcp://HOST:PORT")

    def _check_security(self) -> None:
        check_login(self.username, self.password_file, self.password_env)
        files = (self.cert_file, self.key_file, self.server_cert_file)
        if any(files) and not all(files):
            raise ValueError("encryption needs `cert_file`, `key_file` and `server_cert_file`")
        is_safe = self.cert_file or is_loopback(self.host) or self.allow_cleartext_password
        if (self.password_file or self.password_env) and not is_safe:
            raise ValueError(
                f"the password could be read on its way to {self.host}: give `cert_file`, "
                "`key_file` and `server_cert_file`, or set allow_cleartext_password = true"
            )
