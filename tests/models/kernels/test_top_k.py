import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tastegraph.models.kernels.top_k import hashed_sample, top, top_with_hashed_ties


@st.composite
def many_scores(draw):
    """Up to several blocks of 64, with few ties or many, and with none, some or all of them -inf."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    length = draw(st.sampled_from([0, 1, 63, 64, 65, 128, 129]) | st.integers(0, 700))
    scores = rng.integers(draw(st.sampled_from([1, 4, 10_000])), size=length) - 2.0
    scores[rng.random(length) < draw(st.sampled_from([0, 0.5, 0.97, 1]))] = -np.inf
    order = draw(st.sampled_from([np.asarray, np.sort, lambda each: -np.sort(-each)]))
    return order(scores).astype(draw(st.sampled_from([np.float32, np.float64])))


def stable_order(scores):
    return [at for at in np.argsort(-scores, kind="stable").tolist() if scores[at] > -np.inf]


@settings(deadline=None, max_examples=300)
@given(many_scores(), st.integers(0, 12) | st.integers(0, 800))
def test_top_is_a_stable_sort_cut_short_and_never_takes_minus_infinity(scores, count):
    assert top(scores, count).tolist() == stable_order(scores)[:count]


@pytest.mark.parametrize("position", [0, 63, 64, 127, 128, 199])
def test_a_lone_score_is_found_at_either_end_of_any_block(position):
    scores = np.full(200, -np.inf)
    scores[position] = -1e30
    assert top(scores, 3).tolist() == [position]


@settings(deadline=None, max_examples=300)
@given(many_scores(), st.integers(0, 12) | st.integers(0, 800), st.integers(0, 100))
def test_hashed_ties_are_one_order_whatever_the_count(scores, count, seed):
    shuffled = hashed_sample(np.arange(len(scores)), len(scores), seed)
    assert sorted(shuffled.tolist()) == list(range(len(scores)))
    expected = shuffled[stable_order(scores[shuffled])[:count]]
    assert top_with_hashed_ties(scores, count, seed).tolist() == expected.tolist()
