"""Environments in the styles that their authors use. None knows about polyland."""

import dataclasses
import random
from collections import defaultdict, deque
from random import choice

import gymnasium
import numpy as np
from gymnasium import spaces

MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]


class TargetGrid(gymnasium.Env):
    """Has Dict observations, and redraws the target until it differs from the agent."""

    def __init__(self, size=3):
        self.size = size
        position_space = spaces.Box(0, size - 1, (2,), int)
        self.observation_space = spaces.Dict({"agent": position_space, "target": position_space})
        self.action_space = spaces.Discrete(4)
        self.directions = {action: np.array(move) for action, move in enumerate(MOVES)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.agent = self.np_random.integers(0, self.size, size=2)
        self.target = self.agent
        while np.array_equal(self.target, self.agent):
            self.target = self.np_random.integers(0, self.size, size=2)
        return {"agent": self.agent, "target": self.target}, {}

    def step(self, action):
        self.agent = np.clip(self.agent + self.directions[action], 0, self.size - 1)
        terminated = np.array_equal(self.agent, self.target)
        info = {"distance": np.linalg.norm(self.agent - self.target, ord=1)}
        return {"agent": self.agent, "target": self.target}, int(terminated), terminated, False, info


class LoggingCorridor(gymnasium.Env):
    """Counts its own steps, truncates itself, and keeps a log and statistics that nothing reads."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.visit_counts = np.zeros(5)
        self.episode_count = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode_count += 1
        self.position = 0
        self.step_count = 0
        self.history = []
        self.total_reward = 0.0
        return self.position, {}

    def step(self, action):
        is_slip = self.np_random.random() < 0.2
        self.position = min(max(self.position + (1 if action != is_slip else -1), 0), 4)
        self.step_count += 1
        self.visit_counts[self.position] += 1
        self.history.append((action, self.position))
        reward = 1.0 if self.position == 4 else -0.013
        self.total_reward += reward
        return self.position, reward, self.position == 4, self.step_count >= 40, {"return": self.total_reward}


class OldStyleChain:
    """Has the interface of Gym before 0.26, and draws from numpy's global generator."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def reset(self):
        self.state = np.random.randint(2)
        self.remaining_steps = 8
        return self.state

    def step(self, action):
        if np.random.rand() < 0.25:
            action = 1 - action
        self.state = min(self.state + 1, 3) if action else 0
        self.remaining_steps -= 1
        return self.state, [2, 0, 0, 10][self.state], self.remaining_steps == 0, {}


@dataclasses.dataclass(slots=True)
class Warehouse:
    generator: np.random.Generator
    stock: list

    def sell(self):
        demand = self.generator.binomial(2, [0.5, 0.3])
        sales = np.minimum(demand, self.stock)
        self.stock[:] = (self.stock - sales).tolist()
        return sales.sum()


class Inventory(gymnasium.Env):
    """Hands its generator to a helper, and has MultiDiscrete observations and MultiBinary actions."""

    observation_space = spaces.MultiDiscrete([3, 3])
    action_space = spaces.MultiBinary(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.warehouse = Warehouse(self.np_random, [1, 0])
        return np.array(self.warehouse.stock), {}

    def step(self, action):
        for product, is_ordered in enumerate(action):
            self.warehouse.stock[product] = min(self.warehouse.stock[product] + int(is_ordered), 2)
        reward = 2 * self.warehouse.sell() - 0.5 * action.sum()
        return np.array(self.warehouse.stock), reward, False, False, {}


class CuedMaze(gymnasium.Env):
    """Assigns its own generator, shows a cue only at the start, and has Tuple observations."""

    observation_space = spaces.Tuple((spaces.Discrete(3), spaces.Discrete(3, start=-1)))
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        self.np_random = np.random.default_rng(seed)
        self.cue = self.np_random.choice([-1, 1], p=[0.3, 0.7])
        self.depth = 0
        return (0, self.cue), {}

    def step(self, action):
        if self.depth == 2:
            return (2, 0), float(action == self.cue), True, False, {}
        self.depth += 1
        return (self.depth, 0), 0.1 * (action == 0), False, False, {}


class CachedWalk(gymnasium.Env):
    """Memoises its moves, and draws from a RandomState and from its action space."""

    def __init__(self):
        self.observation_space = spaces.Discrete(9)
        self.action_space = spaces.Discrete(4)
        self.generator = np.random.RandomState(7)
        self.next_cell_cache = {}
        self.bonus_by_cell = defaultdict(float, {8: 1.0})

    def compute_next_cell(self, cell, action):
        if (cell, action) not in self.next_cell_cache:
            row, column = np.clip(np.add(divmod(cell, 3), MOVES[action]), 0, 2)
            self.next_cell_cache[cell, action] = int(3 * row + column)
        return self.next_cell_cache[cell, action]

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return self.cell, {}

    def step(self, action):
        if self.generator.uniform(0, 10) > 7:
            action = self.action_space.sample()
        self.cell = self.compute_next_cell(self.cell, action)
        return self.cell, self.bonus_by_cell[self.cell], False, False, {}


class CardGuess(gymnasium.Env):
    """Shuffles a deck with Python's generator, and has Dict actions."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Dict({"is_higher": spaces.Discrete(2), "stake": spaces.Discrete(2, start=1)})

    def reset(self, *, seed=None, options=None):
        cards = [0, 1, 2, 3]
        random.shuffle(cards)
        self.deck = deque(cards)
        self.card = self.deck.popleft()
        return self.card, {}

    def step(self, action):
        previous_card = self.card
        self.card = self.deck.popleft()
        is_correct = (self.card > previous_card) == action["is_higher"]
        reward = action["stake"] * (1 if is_correct else -1) * choice([1, 1, 2])
        return self.card, reward, not self.deck, False, {}


class DirtyRooms(gymnasium.Env):
    """Modifies an array in place, also through a view, and has MultiBinary observations."""

    observation_space = spaces.MultiBinary(3)
    action_space = spaces.Discrete(3)

    def __init__(self):
        self.cells = np.zeros(5, np.int8)
        self.rooms = self.cells[1:4]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cells.fill(0)
        self.rooms[self.np_random.choice(3, size=2, replace=False)] = 1
        return self.rooms.copy(), {}

    def step(self, action):
        reward = int(self.cells[action + 1])
        self.rooms[action] = 0
        self.rooms |= self.np_random.random(3) < [0.1, 0.2, 0.5]
        return self.rooms.copy(), reward, False, False, {}


class DiceRace(gymnasium.Env):
    """Rerolls a six until it gets another face, and has a penalty when its time runs out."""

    observation_space = spaces.Box(0, 12, (1,), np.int32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.total = 0
        self.turn = 0
        return np.array([0], np.int32), {}

    def step(self, action):
        face = 1
        while action == 1:
            face = int(self.np_random.random() * 6) + 1
            if face != 6:
                break
        self.total += face
        self.turn += 1
        truncated = self.turn == 4
        reward = (self.total == 7) - 0.5 * truncated
        return np.array([self.total], np.int32), reward, self.total >= 7, truncated, {}


class Blinker:
    is_lit = False


toggle_count = 0


class GlobalSwitch(gymnasium.Env):
    """Keeps its state in a global, in a class and in a closure."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def __init__(self):
        last_action = 0

        def exchange_action(action):
            nonlocal last_action
            previous_action = last_action
            last_action = action
            return previous_action

        self.exchange_action = exchange_action

    def reset(self, *, seed=None, options=None):
        global toggle_count
        super().reset(seed=seed)
        toggle_count = 0
        Blinker.is_lit = False
        self.exchange_action(0)
        return 0, {}

    def step(self, action):
        global toggle_count
        toggle_count = (toggle_count + action) % 3
        if self.np_random.integers(4) == 0:
            Blinker.is_lit = not Blinker.is_lit
        reward = toggle_count * Blinker.is_lit + (self.exchange_action(action) != action)
        return int(self.np_random.choice([toggle_count, 0], p=[0.9, 0.1])), reward, False, False, {}


class NoisyCorridor(gymnasium.Env):
    """Has Gaussian rewards, so its outcomes cannot be enumerated."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return 0, {}

    def step(self, action):
        self.position += action
        reward = self.np_random.normal(-1, 0.01)
        return self.position, reward, self.position == 2, False, {}


def limit_steps(env_class, step_limit):
    """Return a function that creates ``env_class`` inside a ``TimeLimit``."""
    return lambda: gymnasium.wrappers.TimeLimit(env_class(), step_limit)


CREATE_ENV_BY_NAME = {
    "target grid": limit_steps(TargetGrid, 6),
    "logging corridor": LoggingCorridor,
    "old-style chain": OldStyleChain,
    "inventory": limit_steps(Inventory, 5),
    "cued maze": CuedMaze,
    "cached walk": limit_steps(CachedWalk, 8),
    "card guess": CardGuess,
    "dirty rooms": limit_steps(DirtyRooms, 5),
    "dice race": DiceRace,
    "global switch": limit_steps(GlobalSwitch, 6),
}
