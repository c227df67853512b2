"""The forms, by the name that a button gives. Each is made from the fleet as it now stands."""

from collections.abc import Callable

from fermwatch.client.place import Place
from fermwatch.dashboard.forms import alarms, batches, control, entries, yeast
from fermwatch.dashboard.forms.form import Form, Target
from fermwatch.scale import Scale

FORMS: dict[str, Callable[[Place, Target, Scale], Form]] = {
    "shelve": alarms.shelve,
    "out_of_service": alarms.out_of_service,
    "retire": alarms.retire,
    "start_batch": batches.start_batch,
    "end_batch": batches.end_batch,
    "mend_batch": batches.mend_batch,
    "resume_batch": batches.resume_batch,
    "withdraw_batch": batches.withdraw_batch,
    "set_state": batches.set_state,
    "move": batches.move,
    "undo_top_up": batches.undo_top_up,
    "pitch_rate": yeast.pitch_rate,
    "set_point": control.set_point,
    "release": control.release,
    "set_mode": control.set_mode,
    "manual": control.manual,
    "next_step": control.next_step,
    "note": entries.note,
    "lab": entries.lab,
    "mend": entries.mend,
    "withdraw": entries.withdraw,
    "correct": entries.correct,
    "uncorrect": entries.uncorrect,
}
