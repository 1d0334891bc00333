"""Gymnasium's Blackjack, modelled from its rules: an infinite deck, and a dealer who draws to 17.

The dealer's draws are steps of the model, so that every probability is a multiple of 1/13. Those steps read the
first policy entry, and both actions have the same outcomes there.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from polyland.environments.model import ModelValues
from polyland.options import ProblemOptions
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.model_settings import get_model_settings
from polyland.readers.simulator import Simulator, explore_simulator

_ACE = 1
_SUIT_VALUES = (_ACE, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10)
_PROBABILITY_BY_CARD = {card: count / len(_SUIT_VALUES) for card, count in Counter(_SUIT_VALUES).items()}
_SOFT_ACE_BONUS = 10
"""In a soft hand, one ace counts 11 and not 1."""
_MIN_PLAYER_TOTAL = 4
_MIN_SOFT_TOTAL = 12
_DEALER_STICK_TOTAL = 17
_MAX_TOTAL = 21
_NATURAL_CARD_COUNT = 2
_NOT_NATURAL_CARD_COUNT = 3
_NATURAL_PAYOFF = 1.5
_HORIZON = 40
"""No episode draws more cards."""

# These strings are stored as the names of states and actions, and so are part of the digest.
_PLAYER_TURN = "player"
_DEALER_TURN = "dealer"
_FINAL_STATE = "over"
_STICK = "stick"
_HIT = "hit"


class _Hand(NamedTuple):
    """All that the rules need to know about a hand. The default is the empty hand."""

    total: int = 0
    is_soft: bool = False
    card_count: int = 0
    """Exact only while the hand is, or can become, a natural. Other hands have 3, so that they share states."""

    def __str__(self) -> str:
        return "a natural" if self.is_natural else _format_total(self.total, self.is_soft)

    @property
    def is_natural(self) -> bool:
        """Whether the hand is 21 in two cards."""
        return self.card_count == _NATURAL_CARD_COUNT

    @property
    def is_bust(self) -> bool:
        """Whether the total exceeds 21."""
        return self.total > _MAX_TOTAL

    @property
    def hard_total(self) -> int:
        """The total if every ace counts 1."""
        return self.total - _SOFT_ACE_BONUS if self.is_soft else self.total

    def add_card(self, card: int) -> _Hand:
        """Return the hand after drawing ``card``."""
        total = self.hard_total + card
        is_soft = (self.is_soft or card == _ACE) and total + _SOFT_ACE_BONUS <= _MAX_TOTAL
        if is_soft:
            total += _SOFT_ACE_BONUS
        becomes_natural = self.card_count == 1 and total == _MAX_TOTAL
        if self.card_count == 0 or becomes_natural:
            return _Hand(total, is_soft, self.card_count + 1)
        return _Hand(total, is_soft, _NOT_NATURAL_CARD_COUNT)


type _State = tuple[str, _Hand, _Hand]
"""(turn, player's hand, dealer's hand). It must be a plain tuple, whose text is the state's stored name."""

type _Outcome = tuple[float, _State | str, float, bool]


@dataclass(frozen=True)
class _Rules:
    """The two rule variants of ``BlackjackEnv``."""

    follows_sutton_barto: bool
    """``sab``: a player's natural beats every hand but a natural, and has no bonus."""
    has_natural_bonus: bool
    """``natural``: a winning natural has a payoff of 1.5."""

    def iterate_outcomes(self, state: _State, action: str) -> Iterator[_Outcome]:
        """Yield an outcome for each value of the next card."""
        turn, player, dealer = state
        if turn == _PLAYER_TURN and action == _HIT:
            return self._iterate_player_draws(player, dealer)
        return self._iterate_dealer_draws(player, dealer)

    def _iterate_player_draws(self, player: _Hand, dealer: _Hand) -> Iterator[_Outcome]:
        """Yield the outcomes of a hit."""
        for card, probability in _PROBABILITY_BY_CARD.items():
            next_player = player.add_card(card)
            if next_player.is_bust:
                yield probability, _FINAL_STATE, -1, True
            else:
                yield probability, (_PLAYER_TURN, next_player, dealer), 0, False

    def _iterate_dealer_draws(self, player: _Hand, dealer: _Hand) -> Iterator[_Outcome]:
        """Yield the outcomes of the dealer's next card, after the player has stuck."""
        final_player = player._replace(is_soft=False)  # Softness no longer matters, so dropping it merges states.
        for card, probability in _PROBABILITY_BY_CARD.items():
            next_dealer = dealer.add_card(card)
            if next_dealer.total < _DEALER_STICK_TOTAL:
                yield probability, (_DEALER_TURN, final_player, next_dealer), 0, False
            else:
                yield probability, _FINAL_STATE, self._compute_payoff(player, next_dealer), True

    def _compute_payoff(self, player: _Hand, dealer: _Hand) -> float:
        """Compute the reward of a player who has not bust, against the dealer's final hand."""
        if self.follows_sutton_barto and player.is_natural and not dealer.is_natural:
            return 1
        if dealer.is_bust or player.total > dealer.total:
            has_bonus = player.is_natural and self.has_natural_bonus and not self.follows_sutton_barto
            return _NATURAL_PAYOFF if has_bonus else 1
        return -1 if player.total < dealer.total else 0


def read_blackjack(env: Any, options: ProblemOptions, parameters: dict[str, str]) -> TabularProblem:
    """Build the model of an unmodified ``BlackjackEnv``, with ``parameters`` as its stored settings.

    Raises:
        SettingError: If an option is invalid or does not apply.
    """
    options.reject_other_options("Blackjack", "neighbourhood", "tolerance", "layouts")
    base_env = env.unwrapped
    rules = _Rules(follows_sutton_barto=base_env.sab, has_natural_bonus=base_env.natural)
    observations = _list_observations()
    simulator = Simulator(
        step=rules.iterate_outcomes,
        start=_compute_start_distribution(),
        actions=[_STICK, _HIT],
        horizon=_HORIZON,
        observe=_observe_state,
        observations=[_format_observation(total, card, is_soft=bool(ace)) for total, card, ace in observations],
    )
    settings = get_model_settings(options)
    problem, _ = explore_simulator(simulator, TabularProblem, kind="gymnasium", parameters=parameters, **settings)
    return replace(problem, values=ModelValues(observations=observations, actions=[0, 1]))


def _compute_start_distribution() -> dict[_State, float]:
    """Compute the probability of each deal of two cards to the player and one to the dealer."""
    deal_counts: Counter[_State] = Counter()
    for first_card, second_card, dealer_card in product(_SUIT_VALUES, repeat=3):
        player = _Hand().add_card(first_card).add_card(second_card)
        dealer = _Hand().add_card(dealer_card)
        deal_counts[_PLAYER_TURN, player, dealer] += 1
    deal_count = deal_counts.total()
    return {state: count / deal_count for state, count in deal_counts.items()}


def _list_observations() -> list[tuple[int, int, int]]:
    """Return Gymnasium's observation for each policy entry, in ascending order: (total, dealer's card, usable ace)."""
    observations = []
    for total in range(_MIN_PLAYER_TOTAL, _MAX_TOTAL + 1):
        for dealer_card in _PROBABILITY_BY_CARD:
            observations.append((total, dealer_card, 0))
            if total >= _MIN_SOFT_TOTAL:
                observations.append((total, dealer_card, 1))
    return observations


def _observe_state(state: _State) -> str:
    """Return the player's observation or, in the dealer's turn, that of the first entry."""
    turn, player, dealer = state
    if turn == _DEALER_TURN:
        return _format_observation(_MIN_PLAYER_TOTAL, _ACE, is_soft=False)
    return _format_observation(player.total, dealer.hard_total, is_soft=player.is_soft)


def _format_observation(total: int, dealer_card: int, *, is_soft: bool) -> str:
    """Format an observation, such as "soft 17 against 10"."""
    return f"{_format_total(total, is_soft)} against {dealer_card}"


def _format_total(total: int, is_soft: bool) -> str:
    """Format a total, such as "soft 17"."""
    return f"soft {total}" if is_soft else f"hard {total}"
