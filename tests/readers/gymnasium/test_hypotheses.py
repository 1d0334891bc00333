"""Code that contradicts a hypothesis about an attribute, in ways that a placeholder could miss.

Rewards are drawn with a probability that depends on the state, so a wrong model would still agree with a real episode.
"""

import random
import secrets
import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import TimeLimit, TransformReward

from polyland import LimitError, SourceError
from tests.readers.gymnasium.helpers import load_model


class ScriptedEnv(gymnasium.Env):
    """Calls ``initialise(env)`` in ``reset``. A step has the reward 1 with the probability 0.9 if ``is_lucky(env)``."""

    observation_space = Discrete(1)
    action_space = Discrete(2)

    def __init__(self, initialise, is_lucky, **attributes):
        self.initialise = initialise
        self.is_lucky = is_lucky
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed_argument = seed
        self.time = 0
        self.initialise(self)
        return 0, {}

    def step(self, action):
        self.time += 1
        probability = 0.9 if self.is_lucky(self) else 0.1
        return 0, int(self.np_random.random() < probability), False, False, {}


def set_attributes(**create_value_by_name):
    return lambda env: vars(env).update({name: create_value() for name, create_value in create_value_by_name.items()})


def compute_fitness(env, **options):
    return load_model(env, **options).evaluate_batch(np.zeros((1, 1), np.uint8)).fitness.item()


def count_lucky_steps(env, horizon=5, **options):
    """Return the expected number of steps at which ``is_lucky`` holds."""
    return (compute_fitness(env, horizon=horizon, **options) - 0.1 * horizon) / 0.8


def fire_after_cooldown(env):
    is_ready = "fire" not in env.memory or env.time - env.memory["fire"] >= 3
    if is_ready:
        env.memory["fire"] = env.time
    return is_ready


def fill_empty_slot(env):
    is_empty = env.memory[0] is None
    env.memory[0] = 1
    return is_empty


def visit_by_get(env):
    is_new = env.memory.get("cell") is None
    env.memory["cell"] = 1
    return is_new


def count_by_key_error(env):
    try:
        env.memory["cell"] += 1
    except KeyError:
        env.memory["cell"] = 1
        return True
    return False


def match_pair(env):
    match env.memory:
        case (0, 0):
            return True
    return False


def extend_in_place(env):
    items = []
    alias = items
    items += env.memory
    return len(alias) == 1


def complete_stages(env):
    for stage in ("dig", "plant"):
        if stage not in env.memory:
            env.memory[stage] = True
            return False
    return True


def create_dice():
    return [SimpleNamespace(face=random.randrange(4)) for _ in range(2)]


def has_equal_dice(env):
    faces = [die.face for die in env.memory]
    return faces.count(faces[0]) == 2


def create_memoising_pair():
    return [SimpleNamespace(factor=factor, cache={}) for factor in (1, 2)]


def has_equal_cached_values(env):
    first_value, second_value = (helper.cache.setdefault(3, 3 * helper.factor) for helper in env.memory)
    return first_value == second_value


def search_cumulative_sums(env):
    return np.searchsorted([0.2, 0.6, 1.0], env.np_random.random()) == 1


@pytest.mark.parametrize(
    ("create_memory", "is_lucky", "expected_count"),
    [
        (dict, fire_after_cooldown, 2),
        (lambda: [None], fill_empty_slot, 1),
        (dict, visit_by_get, 1),
        (dict, count_by_key_error, 1),
        (lambda: (0, 0), match_pair, 5),
        (lambda: [7], extend_in_place, 5),
        (dict, complete_stages, 3),
        (create_dice, has_equal_dice, 5 / 4),
        (create_memoising_pair, has_equal_cached_values, 0),
        (dict, search_cumulative_sums, 2),
    ],
)
def test_attribute_that_matters_is_state(create_memory, is_lucky, expected_count):
    env = ScriptedEnv(set_attributes(memory=create_memory), is_lucky)

    assert count_lucky_steps(env) == pytest.approx(expected_count, abs=1e-12)


def count_episodes(env):
    env.episode_count += 1


def find_key_late(env):
    env.has_key |= env.time == 4 and env.np_random.random() < 1e-6
    return env.has_key


def count_all_steps(env):
    env.total_step_count += 1
    return env.total_step_count < 10**6


@pytest.mark.parametrize(
    "create_env",
    [
        lambda: ScriptedEnv(count_episodes, lambda env: env.episode_count < 5000, episode_count=0),
        lambda: ScriptedEnv(set_attributes(), find_key_late, has_key=False),
        lambda: ScriptedEnv(set_attributes(), count_all_steps, total_step_count=0),
    ],
    ids=["curriculum", "flag that reset forgets", "annealing"],
)
@pytest.mark.parametrize("sample_seed", [None, 0])
def test_dependence_on_earlier_episodes_is_rejected(create_env, sample_seed):
    with pytest.raises(SourceError, match="depends on those before it"):
        load_model(create_env(), horizon=5, sample_seed=sample_seed)


def test_rollouts_of_one_policy_do_not_affect_another():
    env = ScriptedEnv(count_episodes, lambda env: env.episode_count <= 20, episode_count=0)

    fitness = load_model(env, horizon=5, episodes=20, sample_seed=0).evaluate_batch(np.zeros((2, 1), np.uint8)).fitness

    assert fitness[0] == fitness[1]


def seed_with_constant(env):
    env.generator = np.random.default_rng(42)


def seed_with_argument(env):
    env.generator = np.random.default_rng(env.seed_argument)


def draw_from_own_generator(env):
    return env.generator.random() < 0.5


@pytest.mark.parametrize("layouts", ["all", 1, 3])
def test_constant_seed_is_followed_with_any_layouts(layouts):
    expected_count = (np.random.default_rng(42).random(5) < 0.5).sum()

    count = count_lucky_steps(ScriptedEnv(seed_with_constant, draw_from_own_generator), layouts=layouts)

    assert count == pytest.approx(expected_count)


@pytest.mark.parametrize("options", [{}, {"episodes": 1000, "sample_seed": 0}], ids=["exact", "rollouts"])
def test_steps_stay_random_in_one_layout(options):
    count = count_lucky_steps(ScriptedEnv(seed_with_argument, draw_from_own_generator), horizon=1, layouts=1, **options)

    assert count == pytest.approx(0.5, abs=0.07)


class DoubleStep(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


class SkipFirstStep(gymnasium.Wrapper):
    def reset(self, **keywords):
        self.has_skipped = False
        return self.env.reset(**keywords)

    def step(self, action):
        if self.has_skipped:
            return self.env.step(action)
        self.has_skipped = True
        return 0, 0.9, False, False, {}


@pytest.mark.parametrize(
    ("create_wrapper", "options", "expected_step_count"),
    [
        (DoubleStep, {}, 5),
        (SkipFirstStep, {}, 11),
        (lambda env: TransformReward(env, float), {"horizon": 20}, 20),
        (lambda env: TransformReward(env, float), {"horizon": 4}, 4),
    ],
)
def test_inner_time_limit_counts_inner_steps(create_wrapper, options, expected_step_count):
    env = create_wrapper(TimeLimit(ScriptedEnv(set_attributes(), lambda env: True), 10))

    assert compute_fitness(env, **options) == pytest.approx(0.9 * expected_step_count)


class Die(random.Random):
    def roll(self):
        return self.randint(1, 6)


def test_subclass_of_random_keeps_methods():
    env = ScriptedEnv(set_attributes(), lambda env: env.die.roll() == 6, die=Die())

    assert count_lucky_steps(env) == pytest.approx(5 / 6)


def import_and_count(env):
    import late_module  # noqa: PLC0415

    late_module.count = 0 if env.time == 1 else late_module.count + 1
    return late_module.count >= 3


def test_module_imported_by_step_is_state_and_keeps_real_generator(tmp_path, monkeypatch):
    (tmp_path / "late_module.py").write_text("from random import random\ncount = 0\n")
    monkeypatch.syspath_prepend(tmp_path)

    count = count_lucky_steps(ScriptedEnv(set_attributes(), import_and_count))

    assert count == pytest.approx(2)
    assert sys.modules.pop("late_module").random is random.random


def draw_forever(generator):
    while True:
        yield generator.integers(3)


def sum_until_zero(env):
    total = 0
    for face in draw_forever(env.np_random):
        total += face
        if face == 2:
            break
    return total > 2


def test_loop_in_generator_is_not_merged():
    with pytest.raises(LimitError, match="draws in one branch"):
        load_model(ScriptedEnv(set_attributes(), sum_until_zero), horizon=1)


def test_system_generator_is_rejected():
    with pytest.raises(SourceError, match="operating system's generator"):
        load_model(ScriptedEnv(set_attributes(), lambda env: secrets.randbelow(10**6) == 0), horizon=1)
