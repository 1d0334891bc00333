"""The built-in problems: the paper's ten instances, the task that it calls infeasible, and Sutton's gridworld."""

PAPER_PROBLEM_NAMES = (
    "vacuum",
    "maze-1",
    "maze-2",
    "maze-3",
    "maze-4",
    "maze-5",
    "gridworld-1",
    "gridworld-2",
    "gridworld-3",
    "gridworld-4",
)
FULL_GRIDWORLD_NAME = "gridworld-full"
BUILTIN_PROBLEM_NAMES = (*PAPER_PROBLEM_NAMES, FULL_GRIDWORLD_NAME, "sutton")
