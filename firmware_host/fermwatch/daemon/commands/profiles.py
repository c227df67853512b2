"""`step`."""

from fermwatch.contract.commands import GoToStep
from fermwatch.daemon.commands.call import Call, obey


@obey.register
def go_to_step(command: GoToStep, call: Call, _found: None) -> None:
    vessel = call.vessel(command.vessel)
    if not vessel.settings.profiles:
        raise ValueError(f"{vessel.name} has no `profiles` in the config")
    from fermwatch.core.profiles.monitor import ProfileMonitor

    monitor = vessel.monitor(ProfileMonitor)
    done = monitor.go_to(command.profile, command.step, call.user, call.node.now())
    call.record(vessel.name, done)
    call.done(done)
