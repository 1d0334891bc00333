"""The options that select which problem a source defines.

An option is declared once, as a dataclass field whose annotation carries an ``OptionInfo``. The keywords of the Python
API, their validation and the parameters of the CLI commands are all derived from those fields.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from enum import Enum
from numbers import Real
from typing import Annotated, Any, NamedTuple, TypedDict, get_args, get_origin

from polyland.errors import SettingError, format_option
from polyland.validation import validate_bool, validate_choice, validate_finite_number, validate_integer, validate_type
lazy from polyland.spaces.space import Space

TABLE_OPTIONS = ("neighbourhood", "tolerance", "minimise", "alphabet", "length")
"""The options that apply to every source that maps policies to fitness values."""
WEIGHT_OPTIONS = ("neighbourhood", "tolerance", "levels", "weight_range")
"""The options that apply to every space of weights."""
NETWORK_OPTIONS = ("horizon", "episodes", "episode_seed", "bias", "hidden")
"""The options that apply where the weights parametrise a policy that is rolled out."""
SLICE_OPTIONS = ("around", "through", "dimensions", "seed", "activation", "policy")
"""The options that restrict the weights of such a policy to a slice."""
MAX_LENGTH = 100_000
"""The maximum number of entries in a policy."""

_LOADER_OPTIONS = ("trim", "memory", "resolution", "encoding")
"""The options that the loader applies or rejects itself, for every reader."""
_MAXIMISE_SPELLINGS = ("maximise", "maximize")
"""The nearest valid keyword to these is their opposite, which must not be suggested."""
_REPLICATE_AGGREGATES = ("mean", "median")


class HelpPanel(Enum):
    """The sections of ``--help``, in display order. The value is the title."""

    GENERAL = None
    PROBLEM = "The problem"
    WEIGHTS = "Policies with weights"
    ROUTE = "The route"
    TABLES = "Tables"
    MACHINE = "The machine"


class OptionInfo(NamedTuple):
    """How an option appears on the command line."""

    panel: HelpPanel
    help: str
    flag: str | None = None
    """The flag in typer's syntax. None lets typer derive it from the name."""
    metavar: str | None = None
    cli_type: object = None
    """The type that the command line parses, if it differs from the type of the field."""
    is_python_only: bool = False
    """Whether the value cannot be text, so that the command line omits the option."""


class OptionDeclaration(NamedTuple):
    """One declared option, as read from its dataclass field."""

    name: str
    value_type: object
    default: object
    info: OptionInfo

    def to_parameter(self) -> inspect.Parameter:
        """Return the option as a keyword-only parameter."""
        return inspect.Parameter(
            self.name, inspect.Parameter.KEYWORD_ONLY, default=self.default, annotation=self.value_type
        )


def get_option_declarations(options_class: type) -> dict[str, OptionDeclaration]:
    """Return the fields of the dataclass ``options_class`` that carry an ``OptionInfo``, by name and in order."""
    declarations = {}
    for option_field in fields(options_class):
        if get_origin(option_field.type) is not Annotated:
            continue
        value_type, info = get_args(option_field.type)
        default = option_field.default
        if option_field.default_factory is not MISSING:
            default = option_field.default_factory()
        declarations[option_field.name] = OptionDeclaration(
            name=option_field.name, value_type=value_type, default=default, info=info
        )
    return declarations


def expand_signature(
    function: Callable[..., object], placeholder_name: str, option_parameters: Sequence[inspect.Parameter]
) -> None:
    """Make ``inspect.signature(function)`` list ``option_parameters`` instead of the parameter ``placeholder_name``.

    An option is skipped if ``function`` has a parameter of that name. Calls of ``function`` are not affected.
    """
    signature = inspect.signature(function)
    parameters: list[inspect.Parameter] = []
    for parameter in signature.parameters.values():
        if parameter.name == placeholder_name:
            parameters.extend(option for option in option_parameters if option.name not in signature.parameters)
        else:
            parameters.append(parameter)
    vars(function)["__signature__"] = signature.replace(parameters=parameters)


@dataclass(frozen=True, kw_only=True)
class ProblemOptions:
    """The validated options of a problem. An option that the user did not specify has its default, usually None.

    To add an option, declare it here and list its type in ``ProblemKeywords``.
    """

    horizon: Annotated[
        int | float | str | None,
        OptionInfo(HelpPanel.PROBLEM, "The maximum episode length.", metavar="N|inf", cli_type=str | None),
    ] = None
    neighbourhood: Annotated[
        str | None, OptionInfo(HelpPanel.PROBLEM, "Which changes of one entry are moves.", metavar="any|turn|step")
    ] = None
    discount: Annotated[float | None, OptionInfo(HelpPanel.PROBLEM, "For reward models. Default: 1.")] = None
    tolerance: Annotated[
        float | None,
        OptionInfo(
            HelpPanel.PROBLEM, "The relative gap under which values are one level. Default: only rounding is tied."
        ),
    ] = None
    set: Annotated[
        Mapping[str, Any],
        OptionInfo(
            HelpPanel.PROBLEM,
            "A parameter of the problem, such as distance=path.",
            metavar="KEY=VALUE",
            cli_type=list[str] | None,
        ),
    ] = field(default_factory=dict)
    policy_column: Annotated[
        str | Sequence[str] | None,
        OptionInfo(
            HelpPanel.TABLES, "The column of policies or, if repeated, of each entry.", cli_type=list[str] | None
        ),
    ] = None
    ordered: Annotated[
        str | Sequence[str] | None,
        OptionInfo(
            HelpPanel.TABLES,
            "A column that moves by steps, in numeric order. May be repeated.",
            cli_type=list[str] | None,
        ),
    ] = None
    replicates: Annotated[
        str | None, OptionInfo(HelpPanel.TABLES, "How the rows of one policy combine.", metavar="mean|median")
    ] = None
    fitness_column: Annotated[str | None, OptionInfo(HelpPanel.TABLES, "The column of fitness.")] = None
    minimise: Annotated[
        bool | None,
        OptionInfo(HelpPanel.TABLES, "Whether lower is better. Default: higher.", flag="--minimise/--maximise"),
    ] = None
    alphabet: Annotated[
        str | None, OptionInfo(HelpPanel.TABLES, "The letters in order, such as NESW, or per entry: 'AC GT'.")
    ] = None
    length: Annotated[int | None, OptionInfo(HelpPanel.TABLES, "The entry count of a policy given by index.")] = None
    encoding: Annotated[
        str | None, OptionInfo(HelpPanel.GENERAL, "The text encoding, such as cp1252 or utf-16. Default: UTF-8.")
    ] = None
    trim: Annotated[
        bool, OptionInfo(HelpPanel.PROBLEM, "Drop the entries that no episode can read.", flag="--trim")
    ] = False
    memory: Annotated[int | None, OptionInfo(HelpPanel.PROBLEM, "The number of memory states of the agent.")] = None
    resolution: Annotated[
        int | None,
        OptionInfo(HelpPanel.PROBLEM, "Stochastic policies: action probabilities are multiples of 1/K.", metavar="K"),
    ] = None
    seed: Annotated[
        int | None,
        OptionInfo(HelpPanel.PROBLEM, "The seed of nk, the first layout, or the directions of a slice. Default: 0."),
    ] = None
    layouts: Annotated[
        int | str | None,
        OptionInfo(
            HelpPanel.PROBLEM,
            "Gymnasium's starts: those of N seeds, or every outcome of reset. Default: all, but 1 for MiniGrid.",
            metavar="N|all",
            cli_type=str | None,
        ),
    ] = None
    layout_seed: Annotated[
        int | None, OptionInfo(HelpPanel.PROBLEM, "The seed of the first layout, if it is not --seed.")
    ] = None
    levels: Annotated[int | None, OptionInfo(HelpPanel.WEIGHTS, "The number of values of each weight.")] = None
    weight_range: Annotated[
        float | None, OptionInfo(HelpPanel.WEIGHTS, "Weights lie within this of 0. Default: 1.")
    ] = None
    episodes: Annotated[int | None, OptionInfo(HelpPanel.WEIGHTS, "Fitness is their mean return. Default: 10.")] = None
    bias: Annotated[bool | None, OptionInfo(HelpPanel.WEIGHTS, "Add a bias to each row of weights.", flag="--bias")] = (
        None
    )
    hidden: Annotated[int | None, OptionInfo(HelpPanel.WEIGHTS, "The number of hidden tanh units.")] = None
    episode_seed: Annotated[int | None, OptionInfo(HelpPanel.WEIGHTS, "The seed of the first episode. Default: 0.")] = (
        None
    )
    around: Annotated[
        object,
        OptionInfo(
            HelpPanel.WEIGHTS,
            "Slice along random directions from this network: a .npz or .safetensors file.",
            metavar="FILE",
            cli_type=str | None,
        ),
    ] = None
    dimensions: Annotated[int | None, OptionInfo(HelpPanel.WEIGHTS, "The number of those directions. Default: 2.")] = (
        None
    )
    through: Annotated[
        object,
        OptionInfo(
            HelpPanel.WEIGHTS,
            "Slice through these networks: twice for a line, three times for a plane.",
            metavar="FILE",
            cli_type=list[str] | None,
        ),
    ] = None
    activation: Annotated[
        str | None, OptionInfo(HelpPanel.WEIGHTS, "Of a network whose file does not record it.", metavar="tanh|relu")
    ] = None
    policy: Annotated[
        Callable[[Any, Any], Any] | None,
        OptionInfo(HelpPanel.WEIGHTS, "A function of flat weights and an observation.", is_python_only=True),
    ] = None

    sample_seed: int | None = None
    """Not a keyword: ``sample`` sets it to its seed, which is then also the default seed of the first layout."""

    def __post_init__(self) -> None:
        self._validate_types()
        if self.length is not None:
            object.__setattr__(self, "length", validate_integer("length", self.length, maximum=MAX_LENGTH))
        object.__setattr__(self, "policy_column", _normalise_column_names(self.policy_column))
        object.__setattr__(self, "ordered", _normalise_column_names(self.ordered))
        if self.fitness_column is not None:
            object.__setattr__(self, "fitness_column", str(self.fitness_column))
        if self.replicates is not None:
            aggregate = validate_choice("replicates", self.replicates, _REPLICATE_AGGREGATES)
            object.__setattr__(self, "replicates", aggregate)
        validate_bool("trim", self.trim)
        if self.minimise is not None:
            validate_bool("minimise", self.minimise)

    def _validate_types(self) -> None:
        """Reject a value of the wrong type, for the options whose range only the reader can check."""
        if self.set is None:
            object.__setattr__(self, "set", {})
        validate_type("set", self.set, Mapping, "a dict, such as {'distance': 'path'}")
        for name, value in self.get_specified("alphabet", "neighbourhood", "activation").items():
            validate_type(name, value, str, "a string")
        if self.policy is not None and not callable(self.policy):
            raise SettingError(
                f"{format_option('policy')} must be a function of the weights and an observation; got "
                f"{type(self.policy).__name__}. A trained network goes in {format_option('around')}.",
                "policy",
            )
        if self.bias is not None:
            validate_bool("bias", self.bias)
        if self.hidden is not None:
            validate_integer("hidden", self.hidden, minimum=0)
        for name, value in self.get_specified("discount", "tolerance").items():
            # A real number keeps its type, because a Fraction is exact and a float32 has a larger rounding error.
            if not isinstance(value, Real):
                object.__setattr__(self, name, validate_finite_number(name, value))

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> ProblemOptions:
        """Create the options from a user's keyword arguments.

        Raises:
            SettingError: If a keyword is unknown or its value is invalid.
        """
        value_by_name = {}
        for keyword, value in keywords.items():
            if keyword in _MAXIMISE_SPELLINGS:
                raise SettingError(f"Unknown keyword '{keyword}'. To maximise, give minimise=False.", keyword)
            name = validate_choice("keyword", keyword, PROBLEM_OPTIONS, keyword)
            value_by_name[name] = value
        return cls(**value_by_name)

    def get_specified(self, *names: str) -> dict[str, Any]:
        """Return the values, by name, of those options in ``names`` that the user specified."""
        value_by_name = {name: getattr(self, name) for name in names}
        if not self.set:
            value_by_name.pop("set", None)
        return {name: value for name, value in value_by_name.items() if value is not None}

    def reject_other_options(self, source_description: str, *applicable_names: str) -> None:
        """Reject every specified option that is not in ``applicable_names``, so that none is silently ignored.

        Args:
            source_description: A noun phrase for the error message, such as "a map".
            applicable_names: The options that the reader of the source uses.

        Raises:
            SettingError: If another option is specified.
        """
        for name in self.get_specified(*PROBLEM_OPTIONS):
            if name not in applicable_names and name not in _LOADER_OPTIONS:
                raise SettingError(f"{format_option(name)} does not apply to {source_description}.", name)


PROBLEM_OPTIONS = get_option_declarations(ProblemOptions)


class ProblemKeywords(TypedDict, total=False):
    """The static type of the keywords that ``Warehouse.ingest`` and ``Warehouse.sample`` share.

    A type checker cannot derive ``**keywords`` from a dataclass, so this mirrors ``ProblemOptions``, and a test keeps
    the two equal. It omits ``seed``, which ``Warehouse.sample`` defines differently.
    """

    horizon: int | float | str | None
    neighbourhood: str | None
    discount: float | None
    tolerance: float | None
    set: Mapping[str, Any]
    policy_column: str | Sequence[str] | None
    ordered: str | Sequence[str] | None
    replicates: str | None
    fitness_column: str | None
    minimise: bool | None
    alphabet: str | None
    length: int | None
    encoding: str | None
    trim: bool
    memory: int | None
    resolution: int | None
    layouts: int | str | None
    layout_seed: int | None
    levels: int | None
    weight_range: float | None
    episodes: int | None
    bias: bool | None
    hidden: int | None
    episode_seed: int | None
    around: object
    dimensions: int | None
    through: object
    activation: str | None
    policy: Callable[[Any, Any], Any] | None


def build_declared_space(options: ProblemOptions, source_description: str, length: int | None = None) -> Space:
    """Build the policy space that the options ``alphabet``, ``length`` and ``neighbourhood`` declare.

    Args:
        options: The user's options.
        source_description: The capitalised subject of the error message, such as "A table".
        length: The entry count that the data implies, if any. It takes precedence over ``options.length``.

    Raises:
        SettingError: If the alphabet or the length is unknown.
    """
    if options.alphabet is None or (length is None and options.length is None):
        raise SettingError(
            f"{source_description} needs {format_option('alphabet')} and {format_option('length')} "
            "to define its policy space.",
            "alphabet",
        )
    entry_count = length or options.length or 0
    return Space.parse(options.alphabet, entry_count, options.neighbourhood or "any")


def build_inferred_space(alphabets: list[str], options: ProblemOptions, is_ordered: bool = False) -> Space:
    """Build a policy space from alphabets that were inferred from the data.

    Args:
        alphabets: The letters of each entry.
        options: The user's options, for the neighbourhood.
        is_ordered: Whether the data defines the order of the letters, which the neighbourhood ``step`` needs.

    Raises:
        SettingError: If the neighbourhood depends on an order of the letters that the data does not define.
    """
    space = Space(tuple(alphabets), options.neighbourhood or "any")
    supported_rules = {"any", "step"} if is_ordered else {"any"}
    if not supported_rules.issuperset(space.move_rule_names):
        raise SettingError(
            f"This neighbourhood needs {format_option('alphabet')}, for the order of the letters.", "alphabet"
        )
    return space


def _normalise_column_names(names: object) -> tuple[str, ...] | None:
    """Convert one column label or several, of any type that a frame allows, to strings. Return None if empty."""
    if names is None:
        return None
    if isinstance(names, str) or not isinstance(names, Iterable):
        return (str(names),)
    return tuple(str(name) for name in names) or None
