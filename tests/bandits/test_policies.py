import numpy as np
import pytest
import scipy.linalg.blas  # noqa: F401  (it needs the solvers that one test removes)

from cpc import CpcError
from cpc.bandits import linear
from cpc.bandits.epsilon_greedy import EpsilonGreedy
from cpc.bandits.explore_then_commit import ExploreThenCommit
from cpc.bandits.policies import POLICIES, find_policy
from cpc.bandits.protocol import Option, Options
from cpc.bandits.thompson import NormalThompson, Thompson
from cpc.bandits.uniform import Uniform

MEANS = np.array([10, 8, 5])


def pulls(policy, reward, count, rng, arms=3):
    options, chosen = Options.plain(arms), []
    for _ in range(count):
        chosen.append(policy.choose(options, rng))
        policy.update(options[chosen[-1]], reward(chosen[-1]))
    return chosen


def earnings(make, runs):
    rng = np.random.default_rng(0)
    return np.mean(
        [MEANS[pulls(make(), lambda arm: rng.normal(MEANS[arm], MEANS[arm] / 2), 300, rng)].sum() for _ in range(runs)]
    )


@pytest.mark.parametrize(
    ("make", "runs", "earned", "tolerance"),
    [(Uniform, 50, 2300, 20), (ExploreThenCommit, 400, 2680, 60), (EpsilonGreedy, 200, 2844, 35)],
)
def test_the_three_arm_reference_case(make, runs, earned, tolerance):
    assert earnings(make, runs) == pytest.approx(earned, abs=tolerance)


def test_normal_gamma_thompson_beats_epsilon_greedy_there():
    assert earnings(NormalThompson, 60) > 2860


def test_thompsons_regret_grows_more_slowly_than_epsilon_greedys():
    rates, rng, growth = np.array([0.6, 0.4, 0.2]), np.random.default_rng(0), {}
    for make in (Thompson, EpsilonGreedy):
        runs = [0.6 - rates[pulls(make(), lambda arm: float(rng.random() < rates[arm]), 2000, rng)] for _ in range(8)]
        growth[make] = np.mean(runs, axis=0)[1000:].sum()
    assert growth[EpsilonGreedy] == pytest.approx(1000 * 0.1 * 0.2, rel=0.3)
    assert growth[Thompson] < growth[EpsilonGreedy] / 4


def four_cliques(make, payoff_noise=0.0, flips=0, rounds=1200, size=8):
    """The reward earned, as a share of the best possible."""
    rng, clique = np.random.default_rng(0), np.arange(100) // 25
    graph = (clique[:, None] == clique) & ~np.eye(100, dtype=bool)
    flipped = np.triu(np.random.default_rng(1).random((100, 100)) < flips / 4950, 1)
    policy, earned, best = make((graph ^ flipped ^ flipped.T).astype(float)), 0, 0

    def unit(*shape):
        vectors = rng.normal(size=shape)
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    tastes = unit(4, size)
    for _ in range(rounds):
        node, contexts = rng.integers(100), unit(10, size)
        options, payoffs = Options([Option(0, node, context) for context in contexts]), contexts @ tastes[clique[node]]
        pick = policy.choose(options, rng)
        policy.update(options[pick], payoffs[pick] + rng.uniform(-payoff_noise, payoff_noise))
        earned, best = earned + payoffs[pick], best + payoffs.max()
    return earned / best


def test_the_4cliques_findings():
    clean, noisy, rewired = (
        {make: four_cliques(make, **noise) for make in (linear.gob_lin, linear.per_node)}
        for noise in ({}, {"payoff_noise": 1}, {"flips": 1500})
    )
    assert clean[linear.gob_lin] > clean[linear.per_node] + 0.15
    assert clean[linear.gob_lin] - noisy[linear.gob_lin] < clean[linear.per_node] - noisy[linear.per_node]
    assert rewired[linear.gob_lin] < clean[linear.gob_lin] - 0.1
    assert rewired[linear.per_node] == clean[linear.per_node]
    assert (
        min(four_cliques(linear.block), four_cliques(linear.macro))
        > clean[linear.per_node]
        > four_cliques(linear.shared)
    )


def test_gob_lin_equals_ridge_regression_on_spread_contexts_with_no_inverse_per_round(monkeypatch):
    rng, graph = np.random.default_rng(0), np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0.0]])
    values, vectors = np.linalg.eigh(np.eye(3) + np.diag(graph.sum(axis=1)) - graph)
    spread = np.kron(vectors / np.sqrt(values) @ vectors.T, np.eye(2))
    nodes, contexts, rewards = rng.integers(3, size=30), rng.normal(size=(30, 2)), rng.normal(size=30)
    long = np.array([spread @ np.kron(np.eye(3)[node], context) for node, context in zip(nodes, contexts, strict=True)])
    expected, policy = spread @ np.linalg.solve(np.eye(6) + long.T @ long, long.T @ rewards), linear.gob_lin(graph)
    for name in ("inv", "solve", "pinv"):
        monkeypatch.delattr(np.linalg, name)
    for node, context, reward in zip(nodes, contexts, rewards, strict=True):
        policy.update(Option(0, node, context), reward)
    np.testing.assert_allclose(policy.weights, expected, atol=1e-9)


@pytest.mark.parametrize("name", sorted(set(POLICIES) - {"random", "greedy", "explore-then-commit"}))
def test_a_learning_policy_leaves_an_arm_that_never_pays(name):
    rng, policy = np.random.default_rng(0), find_policy(name).start(np.ones((2, 2)) - np.eye(2))
    options, picks = Options([Option(0, 0, np.array([1.0, 0]), 0.9), Option(1, 1, np.array([0, 1.0]), 0.6)]), []
    for _ in range(100):
        picks.append(policy.choose(options, rng))
        policy.update(options[picks[-1]], picks[-1])
    assert np.mean(picks[50:]) > 0.85


def test_a_plug_in_that_chooses_nonsense_is_named(tmp_path):
    (tmp_path / "mine.py").write_text("class Policy:\n    def choose(self, options, rng):\n        return 7\n")
    with pytest.raises(CpcError, match="mine chose 7"):
        find_policy(tmp_path / "mine.py").start(np.zeros((1, 1))).choose(Options.plain(2), None)
