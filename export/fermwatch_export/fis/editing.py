"""A fuzzy model with edited rules, from the model file alone."""

import msgspec
import numpy as np

from fermwatch.models.runner import Model
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table
from fermwatch_export.fis.rules import read_rules
from fermwatch_export.fis.stored import Stored
from fermwatch_export.fis.sugeno import Sugeno
from fermwatch_export.fis.training import describe
from fermwatch_export.tabular.experiment import Experiment
from fermwatch_export.tabular.trained import Trained

EDITED = (
    "Its rules were edited after training. An edit made with the data in view cannot be "
    "validated on it, so each row's held-out error is the worse of before and after. "
    "Any figure in a note below is from before the edit."
)


def stored_in(model: Model) -> Stored:
    if bytes(model.card.parameters) == b"{}" or model.card.family not in ("fis", "polynomial"):
        raise InputError("it has no rules: only a fuzzy system from `fermwatch-train fis` has")
    try:
        return msgspec.json.decode(model.card.parameters, type=Stored)
    except msgspec.DecodeError as error:
        raise InputError(f"the rules in its card are damaged ({error})") from None


def edit(model: Model, table: Table) -> tuple[Sugeno, Trained]:
    """The membership functions stay as they are."""
    card, stored = model.card, stored_in(model)
    data = Experiment(
        inputs=tuple(model.scalar_inputs),
        outputs=card.outputs,
        x=np.array(stored.x),
        y=np.array(stored.measured)[:, None],
        digest=card.data_hash,
        simulated=card.data == "simulated",
        validity=card.conditions,
    )
    rules = read_rules(table, data.inputs, card.outputs[0])
    if rules.counts != stored.counts:
        found, wanted = (" × ".join(map(str, n)) for n in (rules.counts, stored.counts))
        cause = f"it has {found} rules and the model {wanted}: train anew with `fis --rules`"
        raise InputError(cause, table.path)
    system = Sugeno(stored.system.bells, rules.consequents)

    before = np.array(stored.held_out)[:, None]
    after = before + (system.predict(data.x) - stored.system.predict(data.x))[:, None]
    held_out = np.where(np.abs(after - data.y) > np.abs(before - data.y), after, before)
    folds = np.array(stored.fold) == np.unique(stored.fold)[:, None]
    notes = tuple(dict.fromkeys((EDITED, *stored.notes)))
    return system, describe(system, data, "ANFIS with edited rules", folds, held_out, notes)
