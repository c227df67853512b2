"""One simulated 1557-point spectrum through a model, beside chemotools, scikit-learn and gmr."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.timing import interleaved, row
from fermwatch_device.samples import Axis, Spectrum
from fermwatch_export.spectra.estimator import Calibrator


def same_model(fitted, x):
    """The paper's model in the peers, its mixture moved from our scores to the wavelengths."""
    member, mixture = fitted.calibration_.nested.blend.lone_mixture
    chosen = member.selection.chosen
    to_scores = member.weights[chosen]
    assert to_scores.shape[0] == to_scores.shape[1], "the wavelengths were compressed"
    back = np.eye(len(chosen) + 1)
    back[:-1, :-1] = np.linalg.inv(to_scores)
    means = (mixture.means - np.r_[member.offset, 0]) @ back
    return peers.PeerGmr(x, chosen, (mixture.priors, means, back.T @ mixture.covariances @ back))


def main() -> None:
    x, od, batch = peers.simulate()
    new, new_od, _ = peers.simulate(seed=1)
    one, spectrum = new[9:10], Spectrum(new[9], Axis(peers.AXIS, "cm-1"))
    fits = {method: Calibrator(method).fit(x, od, batch) for method in ("paper", "auto")}
    with tempfile.TemporaryDirectory() as folder:
        paper, blend = (
            fit.save(Path(folder, "od.onnx"), peers.AXIS, "od600", axis_unit="cm-1", simulated=True)
            for fit in fits.values()
        )
    gmr, pls = same_model(fits["paper"], x), peers.tuned_pls(x, od, batch)
    np.testing.assert_allclose(paper.run(new)[:, 0], gmr.predict(new)[:, 0], atol=1e-4)
    assert all(model.predict_spectrum(spectrum)[0].value for model in (paper, blend))

    ours, whole, unchecked, our_blend, their_pls = (
        seconds * 1e6
        for seconds in interleaved(
            lambda: paper.predict_spectrum(spectrum),
            lambda: gmr.predict(one),
            lambda: gmr.moments(one),
            lambda: blend.predict_spectrum(spectrum),
            lambda: pls.predict(one),
            rounds=21,
            seconds=0.02,
        )
    )
    row("The paper's model, with interval, T² and Q", ours, whole, "µs")
    row("The same, when the peer skips T² and Q", ours, unchecked, "µs")
    row("Default blend with interval, T² and Q; bare tuned PLS", our_blend, their_pls, "µs")
    errors = [np.sqrt(np.mean((p - new_od) ** 2)) for p in (blend.run(new)[:, 0], pls.predict(new))]
    row("RMSEP of those two on new simulated batches", *errors, "OD")


if __name__ == "__main__":
    main()
