"""When do I harvest, can I pitch, and can I trust the model?"""

from fermwatch.client.fleet import Fleet
from fermwatch.client.place import Place
from fermwatch.contract.messages import (
    Bias,
    Fermentation,
    Forecast,
    Growth,
    Loop,
    ProfileStep,
    Reading,
    Verdict,
)
from fermwatch.contract.quantities import SHADOW
from fermwatch.contract.yeast import in_order_of_use, progress_in_words
from fermwatch.dashboard.loops import loop_card
from fermwatch.dashboard.plain import plain
from fermwatch.dashboard.tree import Tree, control_button, el, form_button, when
from fermwatch.dashboard.trouble import absence
from fermwatch.dashboard.wording import harvest, signed, status_word
from fermwatch.scale import CELSIUS, Scale
from fermwatch.spelling import FITNESS, sentence, title
from fermwatch_device.durations import HOUR, MINUTE
from fermwatch_device.status import Status

Answer = tuple[str, str, list[Tree | str]]
"""How it looks, what it says, and the details."""

CLOCK_STEP = 10 * MINUTE  # to which a forecast's time of day is rounded
STALE: Answer = ("stale", "Unknown", ["The values behind this are stale"])


def answers(
    vessel: Place, now: float, scale: Scale = CELSIUS, fleet: Fleet | None = None
) -> dict[str, Tree]:
    loops = sorted(vessel.all(Loop), key=lambda loop: loop.quantity)
    asked = {
        "When do I harvest?": _harvest(vessel, now),
        "Can I pitch?": _pitch(vessel, now, scale),
        "How far has it fermented?": _fermentation(vessel, now),
        "Which step is it in?": _step(vessel, now, scale),
    }
    if fleet and (pitching := asked["Can I pitch?"]) and (advice := _use_first(vessel, fleet, now)):
        asked["Can I pitch?"] = pitching[0], pitching[1], [*pitching[2], advice]
    parts = {question: _card(question, answer) for question, answer in asked.items() if answer}
    parts |= {f"control/{loop.quantity}": loop_card(vessel, loop, now, scale) for loop in loops}
    if vessel.predicted:
        models = (_trust(vessel, quantity, now, scale) for quantity in vessel.predicted)
        parts["trust"] = el(".card.answer", el("h3", "Can I trust the model?"), *models)
    return parts


def short_answer(vessel: Place, now: float) -> Tree | None:
    pitching = _pitch(vessel, now, CELSIUS) if vessel.state == "in_use" else None
    harvesting = _harvest(vessel, now) if vessel.batch else None
    for topic, answer in (("Pitching", pitching), ("Harvest", harvesting)):
        if answer:
            return el("p.short", el("span.quiet", topic), el("b", answer[1], otherwise="Unknown"))
    return None


def _card(question: str, answer: Answer) -> Tree:
    look, text, details = answer
    lines = (el("p", detail) for detail in details)
    return el(
        f".card.answer.{look}", el("h3", question), el("strong", text, otherwise="Unknown"), *lines
    )


def _harvest(vessel: Place, now: float) -> Answer | None:
    growth = vessel.get("growth", Growth)
    if growth is None:
        return None
    if vessel.batch is None:
        return "", "No batch is running", []
    leaf = f"reading/{growth.quantity}"
    reading = vessel.get(leaf, Reading)
    if reading is None or not vessel.current(leaf, now):
        return STALE
    if reading.value is None:
        return "stale", "Unknown", [f"{title(growth.quantity)} has no value at present"]
    if growth.batch != vessel.batch.batch:
        return "", "No forecast yet", []
    text, details, hours = harvest(growth, now)
    if not hours or growth.simulated:  # a simulated plant may run faster than the clock
        return "", text, [*details]
    at = round((now + hours * HOUR) / CLOCK_STEP) * CLOCK_STEP
    return "", text, [el("span", "Around ", when(at)), *details]


def _fermentation(vessel: Place, now: float) -> Answer | None:
    progress = vessel.get("gravity/progress", Fermentation)
    if progress is None or progress.gravity is None:
        return None
    if absence(vessel.node, now):
        return STALE
    look = "medium" if progress.phase == "stuck" else ""
    return look, sentence(progress.phase or "not known yet"), [progress_in_words(progress, now)]


def _step(vessel: Place, now: float, scale: Scale) -> Answer | None:
    step = vessel.get("profile/step", ProfileStep)
    if step is None or step.step is None or step.since is None:
        return None
    if absence(vessel.node, now):
        return STALE
    details: list[Tree | str] = [el("span", f"Of {step.profile}, since ", when(step.since))]
    if step.set_points:
        aim = f"{'On the way to' if step.changing else 'Set to'} {step.set_points}"
        if vessel.overrides:
            aim = f"It asks for {step.set_points}, but {vessel.overrides}"
        details.append(el("span", *plain(aim, vessel, scale)))
    details.append(f"It ends {step.ends}")
    if step.next and (button := control_button("Next step", "next_step", vessel)):
        details.append(button)
    return "", step.step, details


def _pitch(vessel: Place, now: float, scale: Scale) -> Answer | None:
    verdict = vessel.get("verdict", Verdict)
    if verdict is None:
        return None
    if not vessel.current("verdict", now):
        last = ["Its last verdict was: Do not pitch"] if verdict.verdict == "do_not_pitch" else []
        return STALE[0], STALE[1], [*STALE[2], *last]
    look = {"do_not_pitch": "high", "test_first": "medium"}.get(verdict.verdict, "")
    due = [forecast for forecast in vessel.all(Forecast) if forecast.hours_left is not None]
    forecasts = [f"{title(forecast.quantity)}: {forecast.message}" for forecast in due]
    reasons = map(sentence, verdict.reasons.split("; "))
    lines = (el("span", *plain(line, vessel, scale)) for line in (*reasons, *forecasts) if line)
    return look, FITNESS[verdict.verdict], [*lines]


def _use_first(vessel: Place, fleet: Fleet, now: float) -> str | None:
    """Which of several vessels with this one's strain to pitch from."""
    strain = vessel.batch.strain if vessel.batch else None
    crops = in_order_of_use(
        other.crop(now)
        for other in fleet.vessels()
        if other.stores_yeast and other.batch and strain
        if (other.batch.strain or "").casefold() == strain.casefold()
    )
    if len(crops) < 2 or crops[0].fitness != "fit":
        return None
    first = (
        crops[0].vessel
        if crops[0].node == vessel.node.name
        else f"{crops[0].vessel} on {crops[0].node}"
    )
    return f"Of {strain}, use {'this one' if first == vessel.name else first} first"


def _trust(vessel: Place, name: str, now: float, scale: Scale) -> Tree:
    reading, bias = vessel.get(f"reading/{name}", Reading), vessel.get(f"bias/{name}", Bias)
    look, why = "", bias.message if bias and bias.samples else None
    if reading is None or not vessel.current(f"reading/{name}", now):
        look, text = "stale", "Unknown"
    elif bias and bias.significant:
        look, text = "medium", "Biased against the lab"
    elif reading.status is not Status.NORMAL:
        look = "medium" if reading.status is Status.FAILURE else "low"
        text, why = status_word(reading), reading.reason
    else:
        text, why = why or "Not yet checked against the lab", None
    lines = [el("p.quiet", *plain(why, vessel, scale))] if why else []
    if candidate := vessel.get(f"bias/{SHADOW}{name}", Bias):
        lines.append(el("p.quiet", f"The candidate in shadow: {candidate.message}"))
    buttons: list[Tree | None] = []
    if bias and bias.correction:
        offer = f"Correct by {signed(vessel, name, bias.correction, scale)}"
        buttons.append(form_button(offer, "correct", vessel, quantity=name, amount=bias.correction))
    if bias and bias.offset:
        lines.append(el("p.quiet", f"Corrected by {signed(vessel, name, bias.offset, scale)}"))
        undo = "Remove the correction"
        buttons.append(form_button(undo, "uncorrect", vessel, quantity=name, amount=bias.offset))
    verdict = el(f"span.badge.{look}" if look else "span", *plain(text, vessel, scale))
    return el(".trust", el("p", el("b", title(name)), verdict), *lines, el(".buttons", *buttons))
