"""Reads a policy file and validates it against the database's schema."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.policy.document import MAX_BYTES, Document, Place
from dp4sql_proxy.policy.format import ProtectionEntry, QueriesEntry, read_format
from dp4sql_proxy.policy.model import Cost, Policy, Protection, QueryRules
from dp4sql_proxy.policy.schema import Schema, TableName
from dp4sql_proxy.policy.soundness import Soundness, with_ancestors
from dp4sql_proxy.policy.tables import AnnotatedSchema


def load_policy(path: Path, schema: Schema) -> Policy:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        message = f"cannot read the policy {path}: {error.strerror}"
        raise SetupError(message, "Check the path. `dp4sql init` drafts a policy.") from None
    return parse_policy(text, schema, str(path))


def parse_policy(text: str | bytes, schema: Schema, origin: str = "policy") -> Policy:
    """Raises SetupError, with `origin`, the line and a remedy."""
    document = Document(text, origin)
    file = read_format(document)
    annotated = AnnotatedSchema(document, schema, file.tables)
    exposed = [name for name, table in annotated.tables.items() if table.exposed]
    if not exposed:
        raise document.fault(("tables",), "the policy exposes no column", "List some under `columns`.")
    public = annotated.find_all((spelling, ("public", index)) for index, spelling in enumerate(file.public))
    for name in file.protect:
        if not name.strip() or not name.isprintable():
            raise document.fault(("protect", name), "a protection needs a name", "Use printable text.")
    label_places: dict[tuple[str, TableName], Place] = {}
    protections = [_protection(name, entry, annotated, label_places) for name, entry in file.protect.items()]
    queries = _query_rules(document, file.queries)
    Soundness(document, annotated, label_places).check(protections, public)

    kept = with_ancestors(annotated.tables, [*exposed, *(protection.entity for protection in protections)])
    tables = {name: table for name, table in annotated.tables.items() if name in kept}
    protections = [
        replace(protection, labels={name: label for name, label in protection.labels.items() if name in kept})
        for protection in protections
    ]
    canonical = json.dumps(_canonical((tables, protections, queries)))
    return Policy(tables, tuple(protections), queries, hashlib.sha256(canonical.encode()).hexdigest())


def _protection(
    name: str, entry: ProtectionEntry, schema: AnnotatedSchema, places: dict[tuple[str, TableName], Place]
) -> Protection:
    """Also notes in `places` where each label stands."""
    entity = schema.find(entry.entity, ("protect", name, "entity"))
    labelled = schema.find_all((spelling, ("protect", name, "labels", spelling)) for spelling in entry.labels)
    labels = dict(zip(labelled, entry.labels.values(), strict=True))
    for table, place in labelled.items():
        places[name, table] = place
        for column in sorted(labels[table].columns):
            schema.column(schema.tables[table], column, place)
    budget = Cost(entry.budget.epsilon, entry.budget.delta or Cost().delta)
    return Protection(name, entity, budget, labels, entry.max_query_epsilon)


def _query_rules(document: Document, entry: QueriesEntry) -> QueryRules:
    rules = QueryRules(**{name: getattr(entry, name) for name in entry.model_fields_set})
    if entry.default_epsilon is None:
        within = max(rules.min_epsilon, min(rules.max_epsilon, rules.default_epsilon))
        rules = replace(rules, default_epsilon=within)
    if not rules.min_epsilon <= rules.default_epsilon <= rules.max_epsilon:
        raise document.fault(
            ("queries", "default_epsilon"),
            f"min_epsilon ({float(rules.min_epsilon):g}), default_epsilon ({float(rules.default_epsilon):g}) "
            f"and max_epsilon ({float(rules.max_epsilon):g}) are out of order",
            "Set them under `queries`, so that the default lies between the other two.",
        )
    return rules


def _canonical(part: object) -> object:
    """JSON that is the same in every process, whatever order its sets and mappings iterate in."""
    match part:
        case _ if is_dataclass(part):
            return [
                _canonical(getattr(part, field.name)) for field in fields(part) if field.name != "comment"
            ]
        case Mapping():
            return sorted(map(_canonical, part.items()), key=str)
        case frozenset():
            return sorted(part)
        case tuple() | list():
            return [_canonical(item) for item in part]
        case _:
            return repr(part)
