"""The counts of a summary."""

from polyland import Environment
from polyland.environments.transitions import Transitions


def test_summary_counts_level_with_two_outcomes_once(warehouse):
    # Both actions earn 0, and only the first ends the episode.
    transitions = Transitions.from_rows([(0, 0, 1.0, 0.0, True), (1, 0, 1.0, 0.0, False)])
    environment = Environment(
        transitions=transitions,
        observation=[0],
        start=[1.0],
        final_reward=[0.0],
        actions="ab",
        horizon=3,
        completes=True,
    )
    summary = warehouse.ingest(environment, "x").summary()
    assert [fitness_bin.outcome for fitness_bin in summary.bins] == ["optimal", "non-completing"]
    assert summary.level_count == 1
