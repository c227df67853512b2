"""Whether the unit that a server names for a value is the one in the config."""

import math

from asyncua import ua

from fermwatch_device.drivers.opcua.settings import OpcUaSettings
from fermwatch_device.samples import Reading
from fermwatch_device.units import same_unit

LARGEST_TRIM = 10.0  # a larger offset may be a conversion, as from kelvin

# Each unit's code in UNECE Recommendation 20, which OPC 10000-8, 5.6 uses, and its other names.
_UNITS = {
    "°C": ("CEL", "degC"),
    "°F": ("FAH", "degF", "fahrenheit"),
    "K": ("KEL", "kelvin"),
    "bar": ("BAR", "barg", "bara"),
    "mbar": ("MBR", "A97", "hPa"),
    "Pa": ("PAL",),
    "kPa": ("KPA",),
    "MPa": ("MPA",),
    "psi": ("PS", "psig", "psia"),
    "atm": ("ATM",),
    "%": ("P1", "percent"),
    "ppm": ("59",),
    "ppb": ("61",),
    "g/L": ("GL",),
    "mg/L": ("M1",),
    "µg/L": ("H29", "ug/L"),
    "SG": (),
    "°P": ("Plato", "Brix", "°Bx"),
}
_ALIKE_IN_WATER = ({"ppm", "mg/L"}, {"ppb", "µg/L"})


def has_unit_to_check(settings: OpcUaSettings, quantity: str) -> bool:
    """Not if the config may be converting the value from the server's unit."""
    variable = settings.nodes[quantity]
    ends = settings.scaled(
        tuple(Reading(quantity, raw * variable.scale + variable.offset) for raw in (0, 1))
    )
    assert isinstance(ends, tuple)
    zero, one = (end.value or 0.0 for end in ends)
    is_only_trimmed = math.isclose(one - zero, 1) and abs(zero) <= LARGEST_TRIM
    return is_only_trimmed and bool(_known(settings.scaled_units()[quantity]))


def wrong_unit(settings: OpcUaSettings, quantity: str, named: object) -> str | None:
    """Why not to use the value. `named` is what the server has as its EngineeringUnits."""
    if not isinstance(named, ua.EUInformation):
        return None
    code = max(int(named.UnitId), 0).to_bytes(4).lstrip(b"\0").decode("latin-1")
    ours = _known(settings.scaled_units()[quantity])
    theirs = _known(code) or _known(named.DisplayName.Text or "")
    if theirs in (None, ours) or {ours, theirs} in _ALIKE_IN_WATER:
        return None
    node = settings.nodes[quantity].id
    return f'The server gives {node} in {theirs}, not {ours}: set unit = "{theirs}"'


def _known(name: str) -> str | None:
    for unit, others in _UNITS.items():
        if name.strip("° ") and any(same_unit(name, each) for each in (unit, *others)):
            return unit
    return None
