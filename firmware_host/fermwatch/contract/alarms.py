"""The node's own alarms, and the words for alarm states."""

import re
from typing import get_args

from fermwatch.contract.messages import AlarmState, Priority

NODE_ALARMS = (
    "disk_full",
    "disk_unwritable",
    "disk_slow",
    "history_damaged",
    "data_dropped",
    "publish_refused",
    "broker_limited",
    "name_clash",
    "config_refused",
    "internal_error",
    "state_damaged",
    "no_longer_watched",
)
PRIORITIES: tuple[Priority, ...] = get_args(Priority)  # the lowest first
STATE_WORDS = {
    AlarmState.NORM: "normal",
    AlarmState.UNACK: "unacknowledged",
    AlarmState.ACKED: "acknowledged",
    AlarmState.RTNUN: "over, but unacknowledged",
    AlarmState.SHLVD: "shelved",
    AlarmState.DSUPR: "suppressed",
    AlarmState.OOSRV: "out of service",
}


def alarm_quantity(alarm: str) -> str | None:
    """The quantity whose value an alarm is about: "ph_high_high" is about "ph"."""
    found = re.fullmatch(r"(.+?)_(low_low|low|high_high|high|drift|no_effect|wrong_way)", alarm)
    return found[1] if found else None
