"""Forms that silence an alarm, or a node."""

from fermwatch.client.place import Place
from fermwatch.contract.messages import Alarm, AlarmState
from fermwatch.dashboard.forms.form import Field, Form, Target
from fermwatch.scale import Scale
from fermwatch.spelling import title
from fermwatch_device.durations import HOUR, parse_duration, spoken

SHELVES = ("15m", "1h", "4h", "8h", "24h")
LONGEST_FOR_A_NODE = 8 * HOUR


def shelve(place: Place, target: Target, _: Scale) -> Form:
    longest = place.info.max_shelve_s if place.info else LONGEST_FOR_A_NODE
    spans = [span for span in SHELVES if parse_duration(span) < longest] + [f"{longest:.0f}s"]
    choices = [(span, spoken(parse_duration(span))) for span in spans]
    return Form(
        "Shelve",
        "shelve",
        [Field("duration", "For", "choice", True, choices)],
        [f"{title(target.alarm or '')} stays silent for this long, even if it gets worse."],
        {"alarm": target.alarm},
    )


def out_of_service(place: Place, _: Target, __: Scale) -> Form:
    alarms = [alarm for alarm in place.all(Alarm) if alarm.state is not AlarmState.OOSRV]
    alarms.sort(key=lambda alarm: (not alarm.active, alarm.alarm))
    choices = [("", "Choose one"), *((alarm.alarm, title(alarm.alarm)) for alarm in alarms)]
    return Form(
        "Take out of service",
        "service",
        [Field("alarm", "Alarm", "choice", True, choices)],
        ["It pages nobody until someone puts it back in service. For some hours, shelve it."],
        {"in_service": False},
    )


def retire(place: Place, _: Target, __: Scale) -> Form:
    vessels = ", ".join(sorted(place.node.vessels)) or "its vessels"
    text = (
        f"{place.node.name} is gone for good. Nobody will see or be paged about it, or about "
        f"{vessels}. It returns by itself if it ever starts again."
    )
    return Form("Retire", "retire", text=[text])
