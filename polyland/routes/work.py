"""Predicts the work of evaluating policies from a model's sizes alone, so that every machine predicts the same.

A unit of work is about one transition read, which takes about a nanosecond.
"""

from polyland.problems.tabular.problem import TabularProblem

_WORK_PER_STEP = 3
_WORK_PER_START = 30
_WORK_PER_TRAVERSED_TRANSITION = 8

_WORK_PER_BEHAVIOUR = 100
"""Of finding, storing and joining one leaf of the tree, apart from its evaluation."""
_WORK_PER_BEHAVIOUR_WITH_ROUNDING = 600
"""Most such leaves have a level of their own, which must be ranked."""
_WORK_PER_PATTERN_ENTRY = 2


def predict_evaluation_work(environment: TabularProblem) -> int:
    """Return the work of evaluating one policy that reaches most states."""
    model = environment.evaluator.model
    if not model.is_deterministic:
        return environment.estimate_evaluation_work() + predict_traversal_work(environment)
    if not model.has_integer_returns:
        return environment.estimate_evaluation_work()
    # That estimate is of an exact return. Integer returns need no residues, and are several times cheaper.
    step_count = min(model.observation.size, model.horizon * model.start_states.size)
    return model.start_states.size * _WORK_PER_START + step_count * _WORK_PER_STEP


def predict_traversal_work(environment: TabularProblem) -> int:
    """Return the work of finding the states and the transitions that one policy can reach, if it reaches most."""
    model = environment.evaluator.model
    return _WORK_PER_TRAVERSED_TRANSITION * (model.target.size // model.action_count)


def count_affordable_behaviours(environment: TabularProblem, max_work: int) -> int:
    """Return how many behaviours the behaviours route can evaluate, contract and store within ``max_work``."""
    leaf_work = _WORK_PER_BEHAVIOUR_WITH_ROUNDING if environment.has_rounding_error else _WORK_PER_BEHAVIOUR
    leaf_work += _WORK_PER_PATTERN_ENTRY * environment.space.length
    leaf_work += predict_evaluation_work(environment)
    return max_work // leaf_work
