"""The graph builder's short cuts, against numpy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fermwatch.models.runtime import open_session
from fermwatch_export.graph import Graph, Kinks


def run(model, x):
    return open_session(model.SerializeToString()).run(None, {"x": x})[0]


@settings(max_examples=30)
@given(st.dictionaries(st.integers(-50, 50), st.floats(-9, 9), min_size=1, max_size=6))
def test_a_bent_line_is_followed_between_and_beyond_its_knots(heights):
    knots = sorted(heights)

    def line(x):
        return np.interp(x, knots, [heights[knot] for knot in knots]) + x / 3

    graph, x = Graph(1), np.linspace(-300, 300, 1201)[:, None]
    model = graph.finish(Kinks(graph.x, knots)(line))
    np.testing.assert_allclose(run(model, x), line(x), atol=1e-9)


def test_small_linear_steps_become_one_and_a_narrow_waist_stays():
    rng = np.random.default_rng(0)
    for width, products in (5, 1), (200, 2):
        x, first, second = (rng.normal(size=s) for s in [(4, width), (width, 3), (3, width)])
        graph = Graph(width)
        model = graph.finish(graph.x.affine(first, [1, 2, 3]).affine(second, 4))
        assert [node.op_type for node in model.graph.node].count("Gemm") == products
        np.testing.assert_allclose(run(model, x), (x @ first + np.arange(1, 4)) @ second + 4)
