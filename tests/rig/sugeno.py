"""A Sugeno system rebuilt in simpful. It imports nothing of Fermwatch."""

import contextlib
import io
from itertools import product

import numpy as np


def in_simpful(system):
    """A function from a row of inputs to simpful's value."""
    import simpful

    bells, names = system.bells, [f"x{i}" for i in range(len(system.bells.counts))]
    shapes = iter(np.column_stack([bells.centres, bells.widths, bells.slopes]).tolist())

    def bell(centre, width, slope):
        return lambda x: 1 / (1 + abs((x - centre) / width) ** (2 * slope))

    with contextlib.redirect_stdout(io.StringIO()):
        peer = simpful.FuzzySystem(operators=["AND_PRODUCT"], show_banner=False, verbose=False)
        for name, count in zip(names, bells.counts, strict=True):
            sets = [
                simpful.FuzzySet(function=bell(*next(shapes)), term=f"t{k}") for k in range(count)
            ]
            variable = simpful.LinguisticVariable(sets, universe_of_discourse=[-1e3, 1e3])
            peer.add_linguistic_variable(name, variable)
        for number, rule in enumerate(product(*map(range, bells.counts))):
            constant, *factors = system.consequents[number].tolist()
            if factors:
                plane = "".join(f"+({f:.15f})*{n}" for f, n in zip(factors, names, strict=True))
                peer.set_output_function(f"r{number}", f"{constant:.15f}{plane}")
            else:
                peer.set_crisp_output_value(f"r{number}", constant)
            premise = " AND ".join(f"({n} IS t{k})" for n, k in zip(names, rule, strict=True))
            peer.add_rules([f"IF {premise} THEN (y IS r{number})"])

    def infer(row):
        for name, value in zip(names, row, strict=True):
            peer.set_variable(name, value)
        return peer.Sugeno_inference(["y"])["y"]

    return infer
