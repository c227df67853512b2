"""What a button does: it sends a command, at once or from a form. See static/actions.js."""

import asyncio
from typing import Any

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from fermwatch.client.async_feed import AsyncFeed
from fermwatch.client.node import NodeView
from fermwatch.client.place import Place
from fermwatch.client.requests import RefusedError
from fermwatch.contract.messages import Alarm, AlarmState
from fermwatch.contract.requests import REPEATED
from fermwatch.contract.topics import COMMAND
from fermwatch.dashboard.forms import FORMS
from fermwatch.dashboard.forms.form import Target, Typed
from fermwatch.dashboard.plain import explain, plain
from fermwatch.dashboard.tree import Sentence, when
from fermwatch.dashboard.visit import Visit
from fermwatch.scale import Scale
from fermwatch.spelling import title
from fermwatch_device.errors import InputError

Outcome = dict[str, Any]
"""Has a `form`, or a Sentence: a `message`, a `problem`, or a `result` to show in the form.

With a problem, `spent` says that the node has refused, so that another try needs another key.
A repeat is not spent: the first try may have been obeyed.
"""

MAX_BYTES = 2**20
REMEMBERED = 50  # submissions of a session
# For each direct button: its command, more arguments, and the states in which it has work to do.
DIRECT = {
    "ack": ("ack", {}, (AlarmState.UNACK, AlarmState.RTNUN)),
    "unshelve": ("unshelve", {}, (AlarmState.SHLVD,)),
    "restore": ("service", {"in_service": True}, (AlarmState.OOSRV,)),
}


class Action(Struct, frozen=True):
    do: str
    targets: list[Target]
    values: dict[str, Typed] | None = None  # None asks for the form
    key: str = ""  # of an open form, and the id of its request, so that a node obeys it once


async def act(request: Request) -> Response:
    if not 0 < int(request.headers.get("content-length", 0)) <= MAX_BYTES:
        return _json({"problem": ["That is too long."]}, 413)
    try:
        action = msgspec.json.decode(body := await request.body(), type=Action)
    except (ValueError, RecursionError):
        return _json({"problem": ["This page is out of date: load it again."]}, 400)
    visit = Visit(request)
    session = visit.session
    # A form that is sent again, because its answer was lost, gets that answer and acts only once.
    task = session.submissions.get(body) or asyncio.create_task(
        _answer(session.feed, action, visit.scale)
    )
    if action.key:
        session.submissions = dict([*session.submissions.items(), (body, task)][-REMEMBERED:])
    answer = await asyncio.shield(task)
    if "message" not in answer:
        session.submissions.pop(body, None)
    return _json(answer)


def _json(answer: Outcome, status: int = 200) -> Response:
    return Response(msgspec.json.encode(answer), status, media_type="application/json")


async def _answer(feed: AsyncFeed, action: Action, scale: Scale) -> Outcome:
    done: list[Sentence] = []
    problems: list[Sentence] = []
    spent = False
    for target in action.targets:
        place = _place(feed, target)
        try:
            if action.do in FORMS and action.values is None:
                return {"form": _drawn(place, action.do, target, scale)}
            if action.do in FORMS and (form := FORMS[action.do](place, target, scale)).work_out:
                return {"result": [form.work_out(form.read(action.values or {}))]}
            done.append(await _do(feed, action, place, target, scale))
        except InputError as error:
            problems.append(explain(error, place, scale))
            spent = isinstance(error, RefusedError) and error.cause != REPEATED
    if problems:
        more = f" ({len(problems)} of {len(action.targets)} failed)" if action.targets[1:] else ""
        return {"problem": [*problems[0], more], "spent": spent}
    return {"message": done[0] if len(done) == 1 else [f"Acknowledged {len(done)} alarms"]}


def _place(feed: AsyncFeed, target: Target) -> Place:
    """One that has gone is left for the node, or the feed, to refuse."""
    node = feed.fleet.nodes.get(target.node) or NodeView(target.node)
    if target.vessel is None:
        return node.own
    return node.vessels.get(target.vessel) or Place(node, target.vessel)


def _where(place: Place) -> str:
    return f"{place.name} on {place.node.name}" if place.name else f"Node {place.node.name}"


def _drawn(place: Place, do: str, target: Target, scale: Scale) -> dict[str, Any]:
    form = FORMS[do](place, target, scale)
    shown = {"heading": form.heading, "where": _where(place)}
    return shown | {"text": form.text, "fields": form.fields}


async def _do(
    feed: AsyncFeed, action: Action, place: Place, target: Target, scale: Scale
) -> Sentence:
    if action.do == "retire":
        await feed.note_absence(target.node, "retire")
        return [f"Retired {target.node}"]
    if action.do == "ack_absence":
        await feed.note_absence(target.node, "acknowledge")
        return [f"Acknowledged that {target.node} is out of reach"]
    channel = COMMAND
    if action.do in FORMS:
        form = FORMS[action.do](place, target, scale)
        command, args, channel = form.command, form.read(action.values or {}), form.channel
    elif action.do in DIRECT:
        command, more, states = DIRECT[action.do]
        args = {"alarm": target.alarm, **more}
        if outcome := _overtaken(place, target, states):
            return [outcome]
    else:
        raise InputError("This page is out of date: load it again.")
    args = {"vessel": target.vessel, **args}
    reply = await feed.ask(target.node, command, args, channel, request_id=action.key)
    said = [f"{_where(place)}: ", *plain(reply.message, place, scale)]
    if isinstance(reply.result, dict) and reply.result.get("at"):
        said += [". Time used: ", when(reply.result["at"])]
    return said


def _overtaken(place: Place, target: Target, states: tuple[AlarmState, ...]) -> str | None:
    """Says so if someone was quicker. Raises InputError for news that the user has not read."""
    alarm = place.get(f"alarm/{target.alarm}", Alarm)
    if alarm and alarm.state not in states:
        return f"{_where(place)}: {title(alarm.alarm)} has been dealt with already"
    if alarm and alarm.state is AlarmState.UNACK and alarm.ts != target.seen:
        raise InputError(f"{title(alarm.alarm)} has just changed. Read it, then press again")
    return None
