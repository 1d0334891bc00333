"""Lists a policy's actions by the names of the model's observations and actions. It needs no kernel."""

from polyland.problems.tabular.problem import TabularProblem


def list_named_actions(environment: TabularProblem, policy: str) -> dict[str, str]:
    """Return the action name for each entry that ``policy`` can visit, by the key ``entry: observation name``.

    The result is empty if the environment has no names.
    """
    names = environment.names
    if names is None:
        return {}
    action_names = {}
    for entry, letter in list_visited_letters(environment, policy).items():
        action_names[f"{entry}: {names.observations[entry]}"] = names.actions[environment.actions.index(letter)]
    return action_names


def list_visited_letters(environment: TabularProblem, policy: str) -> dict[int, str]:
    """Return the letter of ``policy`` in each entry that it can visit."""
    action_by_entry = {entry: environment.actions.index(letter) for entry, letter in enumerate(policy)}
    return {entry: policy[entry] for entry in environment.find_acting_entries(action_by_entry)}
