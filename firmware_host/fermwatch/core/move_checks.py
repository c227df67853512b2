"""Why a move of yeast is refused. Each function raises ValueError with the cause."""

from fermwatch.contract.commands import Move
from fermwatch.contract.yeast import in_words
from fermwatch.core.now import Now
from fermwatch.core.pitching.monitor import PitchingMonitor
from fermwatch.core.vessel import Vessel
from fermwatch_device.durations import DAY

LATE_HARVEST = DAY  # after a fermenter's batch was ended, for which it may still be cropped


def _holds_nameless_yeast(vessel: Vessel) -> bool:
    """A vessel that the node merely found, and has been told nothing of, is taken to be empty."""
    saved = vessel.saved
    if saved.running or saved.state != "in_use":
        return False
    unknown = saved.contents.found and not vessel.facts.results()
    return vessel.wiring.kind.stores_yeast and not unknown


def check(source: Vessel, target: Vessel, command: Move, at: float) -> None:
    saved, running = source.saved, target.saved.running
    if source is target:
        raise ValueError("Name two different vessels")
    ended = saved.contents.ended
    just_ended = ended is not None and at - ended < LATE_HARVEST
    if saved.state != "in_use" and (source.wiring.kind.stores_yeast or not just_ended):
        raise ValueError(f"{source.name} holds no yeast: its state is {saved.state}")
    if _holds_nameless_yeast(target):
        raise ValueError(
            f"{target.name} is in use, with no batch. If it is empty, say so with "
            f"`fermwatch set-state {target.name} empty`. If not, start a batch for what it holds"
        )
    for vessel in (source, target) if running else (source,):
        contents = vessel.saved.contents
        if command.at and not contents.found and at < contents.lots[-1].arrived:
            raise ValueError(f"That is before {vessel.name} was last filled")
    held = saved.batch.kg if saved.batch and source.wiring.kind.stores_yeast else None
    if command.kg is not None and held is not None and command.kg > held:
        raise ValueError(f"{source.name} holds only {held:g} kg. If not, use mend-batch --kg")
    if running and command.name not in (None, running.name):
        raise ValueError(f"{target.name} holds batch {running.name}, not {command.name}")


def verdict_on_pitch(source: Vessel, command: Move, now: Now) -> str:
    monitor = source.monitor(PitchingMonitor)
    judgement = monitor.judge(now)
    if judgement.fitness == "do_not_pitch" and not _has_reason(command):
        raise ValueError(
            f"Do not pitch this yeast: {judgement.reasons}. "
            "To pitch it all the same, give your reason with --override"
        )
    verdict = f'. Its verdict was "{in_words(judgement.fitness)}"'
    if judgement.fitness != "fit":
        verdict += f" ({judgement.reasons})"
    if judgement.fitness == "do_not_pitch":
        verdict += f". OVERRIDDEN: {command.override}"
    return verdict


def doubt_on_mixing(source: Vessel, target: Vessel, command: Move, now: Now) -> str:
    """Yeast cannot be unmixed, so a top-up that looks like a slip needs a reason."""
    vessels = [vessel for vessel in (source, target) if vessel.wiring.kind.stores_yeast]
    condemned = [
        vessel.name
        for vessel in vessels
        if vessel.monitor(PitchingMonitor).judge(now).fitness == "do_not_pitch"
    ]
    strains = [v.saved.batch.strain if v.saved.batch else None for v in (source, target)]
    if len(condemned) == 1:
        doubt = f'The yeast in {condemned[0]} is "do not pitch", and so would be the mixture'
    elif strains[0] and strains[1] and strains[0].casefold() != strains[1].casefold():
        doubt = f"That mixes strain {strains[0]} into {strains[1]}"
    else:
        return ""
    if not _has_reason(command):
        raise ValueError(f"{doubt}. To top it up all the same, give your reason with --override")
    return f". {doubt}. OVERRIDDEN: {command.override}"


def _has_reason(command: Move) -> bool:
    return bool(command.override and command.override.strip())
