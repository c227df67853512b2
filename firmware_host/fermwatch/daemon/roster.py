"""What becomes of a vessel's saved state when it is renamed, or leaves the config."""

from collections.abc import Iterator, Mapping

from fermwatch.core.saved import SavedVessel
from fermwatch.core.wiring import Wiring
from fermwatch.daemon.saved import SavedNode


def rename_vessels(saved: SavedNode, wiring: Mapping[str, Wiring]) -> Iterator[tuple[str, str]]:
    """Gives the old and the new name of each. A vessel that has a past of its own keeps that."""
    for new, wired in wiring.items():
        old = wired.settings.renamed_from
        if old is None or old not in saved.vessels:
            continue
        if new in saved.vessels and saved.vessels[new].batches:
            continue
        saved.vessels[new] = saved.vessels.pop(old)
        saved.settings.pop(new, None)
        if old in saved.settings:
            saved.settings[new] = saved.settings.pop(old)
        for vessel in saved.vessels.values():
            for stay in (stay for lot in vessel.contents.lots for stay in lot.stays):
                if stay.vessel == old:
                    stay.vessel = new
            if vessel.batch and vessel.batch.top_up_from == old:
                vessel.batch.top_up_from = new
        yield old, new


def remove_departed(saved: SavedNode, wiring: Mapping[str, Wiring]) -> Iterator[tuple[str, bool]]:
    """For each vessel that has left the config: the news, and whether it still needs watching."""
    for name in [name for name in saved.settings if name not in wiring]:
        del saved.settings[name]
        news = f"{name} has left the config"
        left = _left_behind(saved.vessels[name]) if name in saved.vessels else ""
        if left:
            news += f", with its {left}"
        yield news + _why_not_renamed(name, wiring), bool(left)


def _why_not_renamed(old: str, wiring: Mapping[str, Wiring]) -> str:
    """A sentence to add to the news that a vessel has left. Empty if no rename was asked for."""
    for new, wired in wiring.items():
        if wired.settings.renamed_from == old:
            return f". It cannot be renamed to {new}, which has had batches of its own"
    return ""


def _left_behind(vessel: SavedVessel) -> str:
    """What makes it matter that a vessel is no longer watched. Empty if nothing does."""
    parts = [f"batch {vessel.running.name}"] if vessel.running else []
    parts += [f"alarm {name}" for name, record in vessel.alarms.items() if record.active]
    return ", ".join(parts)


def note_power_cut(vessel: SavedVessel, can_be_counted: bool) -> None:
    """The node has been off, and does not know yet for how long."""
    for trace in vessel.traces.values():
        trace.latest = None
    for lot in vessel.contents.lots:
        if lot.age in ("known", "pending"):
            lot.age = "pending" if can_be_counted else "lost"
