"""The shape of a policy file. The descriptions here are also what editors show, through the JSON Schema."""

from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.policy.document import Document, nearest
from dp4sql_proxy.policy.model import PUB, Label


def read_format(document: Document) -> "PolicyFile":
    try:
        return PolicyFile.model_validate(document.tree)
    except ValidationError as error:
        raise _explain(document, error.errors()[0]) from None


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **PolicyFile.model_json_schema()}


def exact_number(text: object) -> Fraction:
    """`0.1` as exactly a tenth. Raises ValueError."""
    try:
        number = Decimal(text) if isinstance(text, str) else Decimal("NaN")
    except InvalidOperation:
        number = Decimal("NaN")
    # A huge exponent would take minutes to turn into a Fraction.
    if not number.is_finite() or abs(number.adjusted()) > 300 or len(number.as_tuple().digits) > 300:
        raise ValueError(f"{text!r} is not a number of a usable size")
    return Fraction(number)


def _fault(message: str, remedy: str, key: str | None = None) -> PydanticCustomError:
    return PydanticCustomError("policy", "{message}", {"message": message, "remedy": remedy, "key": key})


def _number(text: object) -> Fraction:
    try:
        return exact_number(text)
    except ValueError as error:
        raise _fault(str(error), "Write a decimal number, such as 0.5 or 1e-6.") from None


def _epsilon(text: object) -> Fraction:
    if (number := _number(text)) <= 0:
        raise _fault(f"ε must be above 0, not {text}", "Write a positive number, such as 0.5.")
    return number


def _delta(text: object) -> Fraction:
    if not 0 <= (number := _number(text)) < 1:
        raise _fault(f"δ must be at least 0 and below 1, not {text}", "Write a small number, such as 1e-6.")
    return number


def _label(given: object) -> Label:
    match given:
        case str() if given.upper() == "DEL":
            return Label("DEL")
        case str() if given.upper() == "PUB":
            return PUB
        case dict() if [key.upper() for key in given] == ["REP"]:
            (columns,) = given.values()
            names = columns if isinstance(columns, list) else [columns]
            if names and all(isinstance(name, str) for name in names):
                return Label("REP", frozenset(names))
            raise _fault(
                "REP must list the private columns", "Write {REP: [a, b]}, or PUB if there are none."
            )
    raise _fault(f"{given!r} is not a label", "Write DEL, PUB, or {REP: [a, b]} with the private columns.")


def _listed(given: object) -> object:
    return [given] if isinstance(given, str) else given


def _named(given: object) -> object:
    """`columns: [a, b]` is short for `columns: {a: {}, b: {}}`."""
    if isinstance(given, list) and all(isinstance(name, str) for name in given):
        return dict.fromkeys(_distinct(given))
    return given


def _distinct(names: list[str]) -> list[str]:
    seen = set()
    for name in names:
        if name in seen:
            raise _fault(f'"{name}" is repeated', "Keep one of the two.")
        seen.add(name)
    return names


_NAMES: dict[str, Any] = {"type": ["array", "string"], "items": {"type": "string"}}
_LABEL = {
    "anyOf": [
        {"enum": ["DEL", "PUB", "del", "pub"]},
        {
            "type": "object",
            "properties": {"REP": _NAMES, "rep": _NAMES},
            "additionalProperties": False,
            "minProperties": 1,
            "maxProperties": 1,
        },
    ]
}
# Editors that follow YAML 1.1 read `1e-6` as text.
_NUMBER = {"type": ["number", "string"], "pattern": r"^[0-9._eE+-]+$"}

Epsilon = Annotated[Fraction, PlainValidator(_epsilon), WithJsonSchema({**_NUMBER, "exclusiveMinimum": 0})]
Delta = Annotated[
    Fraction, PlainValidator(_delta), WithJsonSchema({**_NUMBER, "minimum": 0, "exclusiveMaximum": 1})
]
Names = Annotated[list[str], BeforeValidator(_listed), AfterValidator(_distinct), WithJsonSchema(_NAMES)]
RawValue = Annotated[str | None, WithJsonSchema({"type": ["string", "number", "boolean", "null"]})]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise _fault(f'unknown key "{key}"', nearest(key, cls.model_fields), key)
        # A key whose entries are all commented out counts as absent.
        return {key: value for key, value in given.items() if value is not None}


class ColumnEntry(_Section):
    values: Annotated[list[RawValue], Field(min_length=1)] | None = None
    """Every value that the column can hold. Public knowledge; it gives GROUP BY its groups."""
    range: Annotated[list[RawValue], Field(min_length=2, max_length=2)] | None = None
    """The least and the greatest value. Public knowledge; summed values are clamped to it."""


class TableEntry(_Section):
    columns: Annotated[
        dict[str, ColumnEntry],
        BeforeValidator(_named, json_schema_input_type=dict[str, ColumnEntry | None] | list[str] | None),
    ] = {}
    """The columns that exist for analysts. A table with none stays hidden."""
    max_frequency: dict[str, Annotated[int, Field(ge=1, lt=2**63)]] = {}
    """The most rows that share one value of a column, or of several: "a, b"."""
    primary_key: Names = []
    """A key that the database does not declare."""
    unique: Names = []
    """Other keys that the database does not declare: each a column, or several: "a, b". They may be NULL."""
    not_null: Names = []
    """Columns that are never NULL, though the database does not say so."""
    foreign_keys: dict[str, str] = {}
    """Foreign keys that the database does not declare: `column: table`, or `"a, b": table(x, y)`."""
    same_owner: Names = []
    """Foreign keys that always lead to the same entity."""
    not_owned_through: Names = []
    """Foreign keys to treat as ordinary columns."""


class BudgetEntry(_Section):
    epsilon: Epsilon
    """The total ε for all analysts together."""
    delta: Delta | None = None
    """The total δ, which only queries that must choose their groups spend. 0 if absent."""


class ProtectionEntry(_Section):
    entity: str
    """The table that has one row for each person or thing to protect."""
    budget: BudgetEntry
    max_query_epsilon: Epsilon | None = None
    """The most that one query may cost this protection."""
    labels: dict[str, Annotated[Label, PlainValidator(_label), WithJsonSchema(_LABEL)]]
    """For each table that the entity owns: DEL, PUB or {REP: [columns]}."""


class QueriesEntry(_Section):
    default_epsilon: Epsilon | None = None
    """What a query costs unless the analyst sets dp4sql.epsilon."""
    min_epsilon: Epsilon | None = None
    """The least that an analyst may set."""
    max_epsilon: Epsilon | None = None
    """The most that an analyst may set."""
    max_delta: Delta | None = None
    """Spent by a query that must choose its groups."""
    replay_seconds: Annotated[int, Field(ge=0, lt=2**40)] | None = None
    """How long a released answer is served again for free."""
    # PostgreSQL's statement_timeout holds at most 2³¹ − 1 milliseconds.
    timeout_seconds: Annotated[int, Field(ge=1, le=2_000_000)] | None = None
    """How long a query may run."""


class PolicyFile(_Section):
    """A dp4sql privacy policy."""

    version: Annotated[Literal["1"], WithJsonSchema({"enum": [1, "1"]})]
    tables: Annotated[dict[str, TableEntry], Field(min_length=1)]
    """Only the tables and columns listed here exist for analysts."""
    public: Names = []
    """Tables with nothing to protect."""
    protect: dict[str, ProtectionEntry] = {}
    """The protections, by name. Spending follows the name."""
    queries: QueriesEntry = QueriesEntry()


def _explain(document: Document, error: ErrorDetails) -> SetupError:
    place, context = error["loc"], error.get("ctx", {})
    where = ".".join(part for part in place if isinstance(part, str)) or "the policy"
    match error["type"]:
        case "policy":
            place = (*place, context["key"]) if context["key"] else place
            return document.fault(place, f"{context['message']} (in {where})", context["remedy"])
        case "missing":
            message, remedy = f"{where} is missing", _example(place)
        case "literal_error":
            message, remedy = f"version {error['input']} of the format is unknown", "Write `version: 1`."
        case "model_type" | "dict_type":
            message, remedy = f"{where} must be a mapping of keys to values", _example(place)
        case _:
            message, remedy = f"{where}: {error['msg'][0].lower()}{error['msg'][1:]}", _example(place)
    return document.fault(place, message, remedy)


def _example(place: tuple[str | int, ...]) -> str:
    for part in reversed(place):
        if part in _EXAMPLES:
            return f"For example: `{part}: {_EXAMPLES[part]}`."
    return "`dp4sql init` drafts a policy to start from."


_EXAMPLES: dict[str | int, str] = {
    "version": "1",
    "tables": "{student: {columns: {id: {}}}}",
    "columns": "{id: {}, age: {range: [0, 120]}}",
    "values": "[cs, maths, history]",
    "range": "[0, 100]",
    "max_frequency": '{student_id: 6, "student_id, section_id": 1}',
    "primary_key": "[id]",
    "unique": '[email, "shop_id, number"]',
    "not_null": "[customer_id, status]",
    "foreign_keys": "{student_id: student}",
    "same_owner": "[customer_id, rental_id]",
    "not_owned_through": "[manager_id]",
    "public": "[course, section]",
    "protect": "{students: {entity: student, budget: {epsilon: 10}, labels: {student: DEL}}}",
    "entity": "student",
    "budget": "{epsilon: 10, delta: 1e-6}",
    "labels": "{student: DEL, enrollment: {REP: [student_id, grade]}}",
    "queries": "{default_epsilon: 0.5, replay_seconds: 86400, timeout_seconds: 300}",
}
