"""Runs any model file, and withholds the numbers that are not to be trusted."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fermwatch.models.alignment import Aligner, Mismatch
from fermwatch.models.card import Q_RESIDUAL, Spectral, read_card
from fermwatch.models.encoding import Encoder, Values
from fermwatch.models.estimate import Cause, Doubt, Estimate
from fermwatch.models.judging import Judge
from fermwatch.models.runtime import OneRow, open_session
from fermwatch_device.errors import InputError
from fermwatch_device.resampling import ABSURD, convert, is_ratio
from fermwatch_device.samples import Axis, Floats, Spectrum
from fermwatch_device.status import Status

BUILTIN = Path(__file__).parent / "builtin"
MAX_BYTES = 256 * 2**20
MAX_ROWS = 64  # in one run of a spectral graph, whose memory grows with them


class Model:
    def __init__(self, graph: bytes, name: str) -> None:
        """Raises ValueError unless the graph loads, has a card, and runs as the card says."""
        try:
            self._session = open_session(graph)
        except Exception as error:  # onnxruntime's errors share no base class
            raise ValueError(f"not a model that this onnxruntime can load ({error})") from None
        self.card = read_card(self._session.get_modelmeta().custom_metadata_map)
        self.source = source_of(name, graph)
        first = self.card.inputs[0]
        self.align = Aligner(first) if isinstance(first, Spectral) else None
        self.scalar_inputs = [one for one in self.card.inputs if not isinstance(one, Spectral)]
        width = len(self.scalar_inputs) + (len(first.axis) if isinstance(first, Spectral) else 0)
        try:
            shape = self.run(np.zeros((1, width))).shape
        except Exception as error:
            raise ValueError(f"the graph does not run as its card says ({error})") from None
        if shape != (1, 3 * len(self.card.outputs) + len(self.card.checks)):
            raise ValueError("the graph's outputs are not those of its card")
        # A Q residual rejects a missing or absurd value anywhere in the spectrum. Another graph
        # may scale the spectrum, or use only a part of it, and so not notice one.
        self._rejects_faults = any(check.name == Q_RESIDUAL for check in self.card.checks)
        self._one_row = OneRow(self._session, width, shape[1]).run
        self._encode = Encoder(self.scalar_inputs).encode
        judge = Judge(self.card)
        self.output_judges = judge.outputs
        self.judge, self.withhold, self._refuse = judge.estimates, judge.withhold, judge.refuse

    def run(self, x: Floats) -> Floats:
        """The bare graph, with no check applied."""
        y: Floats = self._session.run(("y",), {"x": x})[0]
        return y

    def predict_spectrum(self, spectrum: Spectrum, values: Values = ()) -> list[Estimate]:
        """An estimate for each output. `values` are in the order of `scalar_inputs`."""
        assert self.align
        try:
            x = self.align(spectrum.values, spectrum.axis, spectrum.y_unit)
        except Mismatch as error:
            return self.withhold(Status.FAILURE, str(error))
        doubts: tuple[Doubt, ...] = ()
        if self.scalar_inputs:
            if len(values) != len(self.scalar_inputs):
                names = ", ".join(wanted.name for wanted in self.scalar_inputs)
                return self.withhold(Status.FAILURE, f"The model also needs {names}")
            try:
                columns, doubts = self._encode(values)
            except Mismatch as error:
                return self._out_of_range(error)
            x = np.concatenate([x, columns])
        estimates = self.judge(self._one_row(x), doubts)
        if self._rejects_faults and estimates[0].value is not None:
            return estimates
        return self._look_closer(spectrum, values, x, estimates)

    def predict_spectra(
        self, rows: Floats, axis: Axis | None, y_unit: str, values: Sequence[Values] = ()
    ) -> list[list[Estimate]]:
        """As `predict_spectrum` gives for each row. Spectra alone go in blocks."""
        assert self.align
        if self.scalar_inputs:
            pairs = zip(rows, values or [()] * len(rows), strict=True)
            return [self.predict_spectrum(Spectrum(row, axis, y_unit), own) for row, own in pairs]
        try:
            x = self.align(rows, axis, y_unit)
        except Mismatch as error:
            return [self.withhold(Status.FAILURE, str(error))] * len(rows)
        blocks = (x[start : start + MAX_ROWS] for start in range(0, len(x), MAX_ROWS))
        y = (row for block in blocks for row in self.run(np.ascontiguousarray(block)).tolist())
        return [
            estimates
            if self._rejects_faults and estimates[0].value is not None
            else self._look_closer(Spectrum(rows[row], axis, y_unit), (), x[row], estimates)
            for row, estimates in enumerate(map(self.judge, y))
        ]

    def predict_inputs(self, values: Values) -> list[Estimate]:
        """An estimate for each output, from values in the order of the card's inputs."""
        try:
            x, doubts = self._encode(values)
        except Mismatch as error:
            return self._out_of_range(error)
        return self.judge(self._one_row(x), doubts)

    def predict_rows(self, rows: Iterable[Values]) -> list[list[Estimate]]:
        """As `predict_inputs` gives for each row, in one run of the graph."""
        x, doubts, refusals = [], [], list[list[Estimate] | None]()
        for values in rows:
            try:
                columns, doubted = self._encode(values)
            except Mismatch as error:
                refusals.append(self._out_of_range(error))
            else:
                x.append(columns)
                doubts.append(doubted)
                refusals.append(None)
        judged = map(self.judge, self.run(np.array(x)).tolist() if x else (), doubts)
        return [refusal or next(judged) for refusal in refusals]

    def encode(self, values: Values) -> list[float]:
        """The columns of `x` for `scalar_inputs`. Raises Mismatch for a value that it refuses."""
        return self._encode(values)[0]

    def _out_of_range(self, error: Mismatch) -> list[Estimate]:
        return self._refuse(Doubt(Cause.INPUT_RANGE, str(error)))

    def _look_closer(
        self, spectrum: Spectrum, values: Values, x: Floats, estimates: list[Estimate]
    ) -> list[Estimate]:
        """Names a fault in `x`, the graph's input. Tries a rejected spectrum in another unit."""
        if not np.vdot(x, x) < ABSURD**2:
            fault = "missing values" if np.isnan(x).any() else "impossibly large values"
            estimates = self.withhold(Status.FAILURE, f"The spectrum has {fault}")
        if estimates[0].value is None:
            return self._retry_as_absorbance(spectrum, values, estimates)
        return estimates

    def _retry_as_absorbance(
        self, spectrum: Spectrum, values: Values, rejected: list[Estimate]
    ) -> list[Estimate]:
        """A training table seldom states its y unit, and is most often in absorbance."""
        assert self.align
        if self.align.wanted.y_unit or not is_ratio(spectrum.y_unit):
            return rejected
        step = convert(spectrum.y_unit, "absorbance")
        assert step
        converted = Spectrum(step(spectrum.values), spectrum.axis, "absorbance")
        found = self.predict_spectrum(converted, values)
        return rejected if found[0].value is None else found


def source_of(name: str, graph: bytes) -> str:
    """How messages name a model."""
    return f"{name}@{hashlib.sha256(graph).hexdigest()[:6]}"


def model_path(reference: str | Path, folder: Path = Path()) -> Path:
    """The file behind `builtin:NAME`, or behind a path that starts at `folder`."""
    name = str(reference).removeprefix("builtin:")
    if name == str(reference):
        return folder / reference
    known = sorted(path.stem for path in BUILTIN.glob("*.onnx"))
    if name not in known:
        raise InputError(f"no such built-in model; there is {', '.join(known)}", reference)
    return BUILTIN / f"{name}.onnx"


def load_model(reference: str | Path, folder: Path = Path()) -> Model:
    path = model_path(reference, folder)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"larger than a model may be, {MAX_BYTES // 2**20} MB")
        return Model(path.read_bytes(), path.stem)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    except ValueError as error:
        raise InputError(" ".join(str(error).split()), path) from None
