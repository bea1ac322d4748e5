"""A policy file as plain dicts, lists and raw text, which remembers the line of each part."""

from collections.abc import Iterable
from difflib import get_close_matches

import yaml

from dp4sql_proxy.errors import SetupError

MAX_BYTES = 8 * 2**20
MAX_NODES = 500_000  # after aliases are expanded
MAX_DEPTH = 16

# Scalars stay text, since only the column's type can say whether `NO` is false or Norway.
Tree = dict[str, "Tree"] | list["Tree"] | str | None
Place = tuple[str | int, ...]  # the keys and indexes that lead to a part


class Document:
    def __init__(self, text: str | bytes, origin: str) -> None:
        self._origin = origin
        self._lines: dict[Place, int] = {(): 1}
        self._nodes = 0
        root = self._compose(text.encode() if isinstance(text, str) else text)
        self.tree = None if root is None else self._convert(root, ())

    def fault(self, place: Place, message: str, remedy: str) -> SetupError:
        """An error at `place`, or at the nearest part round it that the file has."""
        while place not in self._lines:
            place = place[:-1]
        return self._fault_at(self._lines[place], message, remedy)

    def _fault_at(self, line: int, message: str, remedy: str) -> SetupError:
        return SetupError(f"{self._origin}:{line}: {message}", remedy)

    def _compose(self, raw: bytes) -> yaml.Node | None:
        if len(raw) > MAX_BYTES:
            raise self._fault_at(1, f"the policy is larger than {MAX_BYTES >> 20} MB", _SHORTEN)
        try:
            # The composer recurses in C, so depth is measured first, on the flat stream of events.
            depth = 0
            for event in yaml.parse(raw, yaml.CSafeLoader):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                if depth > MAX_DEPTH and event.start_mark:
                    raise self._fault_at(event.start_mark.line + 1, _TOO_DEEP, _CHECK_NESTING)
            root: yaml.Node | None = yaml.compose(raw, yaml.CSafeLoader)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_fault(error, raw.splitlines()) from None
        except yaml.reader.ReaderError as error:
            line = raw.count(b"\n", 0, error.position) + 1
            raise self._fault_at(
                line, f"this is not text: {error.reason}", "Save the file as UTF-8."
            ) from None
        return root

    def _syntax_fault(self, error: yaml.MarkedYAMLError, lines: list[bytes]) -> SetupError:
        """Quotes the lines in question, escaped, since the cause is often a character that does not show."""
        numbers = sorted({mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark}) or [1]
        # A no-break space after a colon upsets the parser only on some later line.
        suspects = [n for n, line in enumerate(lines[: numbers[0] - 1], 1) if ":\xa0".encode() in line]
        quoted = "".join(
            f"\n  line {number}: {lines[number - 1][:100].decode(errors='replace')!r}"
            for number in suspects[-1:] + numbers
            if number <= len(lines)
        )
        remedy = "Indent with spaces, close each bracket, and quote text that holds any of : # , [ ] { }."
        return self._fault_at(numbers[-1], f"this is not YAML: {error.problem}{quoted}", remedy)

    def _convert(self, node: yaml.Node, place: Place) -> Tree:
        line = self._lines.setdefault(place, node.start_mark.line + 1)
        self._count(line)
        if len(place) > MAX_DEPTH:
            raise self._fault_at(line, _TOO_DEEP, _CHECK_NESTING)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            entries = self._entries(node, 0)
            self._lines.update({(*place, name): line for name, (line, _) in entries.items()})
            return {name: self._convert(value, (*place, name)) for name, (_, value) in entries.items()}
        return None if node.tag == "tag:yaml.org,2002:null" else str(node.value)

    def _entries(self, node: yaml.Node, depth: int) -> dict[str, tuple[int, yaml.Node]]:
        """A mapping's values by key, with their lines, and with those that `<<` merges in."""
        if not isinstance(node, yaml.MappingNode) or depth > MAX_DEPTH:
            raise self._fault_at(node.start_mark.line + 1, "`<<` cannot merge this", "Merge another mapping.")
        merged: dict[str, tuple[int, yaml.Node]] = {}
        own: dict[str, tuple[int, yaml.Node]] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            self._count(line)
            if not isinstance(key, yaml.ScalarNode):
                raise self._fault_at(line, "a key must be text", 'Write several columns as "a, b".')
            if key.tag == "tag:yaml.org,2002:merge":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    self._count(line)
                    merged = self._entries(source, depth + 1) | merged
            elif key.value in own:
                message = f'"{key.value}" is repeated; it first stands on line {own[key.value][0]}'
                raise self._fault_at(line, message, "Keep one of the two.")
            else:
                own[key.value] = (line, value)
        return merged | own

    def _count(self, line: int) -> None:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            message = f"the policy has more than {MAX_NODES:,} parts, once its aliases are expanded"
            raise self._fault_at(line, message, _SHORTEN)


def nearest(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A remedy for a name that is not among `known`."""
    names = sorted(known)
    # `orders` should find `sales.orders`, and `Orders` too.
    spellings = {each.rpartition(".")[2].casefold(): each for each in names}
    spellings |= {each.casefold(): each for each in names}
    if close := get_close_matches(name.casefold()[:200], spellings, n=1):
        return f'Did you mean "{spellings[close[0]]}"?'
    return otherwise or f"Choose from: {', '.join(names[:30])}{', …' if len(names) > 30 else '.'}"


_SHORTEN = "Put long lists of values in a public table, and point a foreign key at it."
_TOO_DEEP = f"the policy is nested more than {MAX_DEPTH} deep"
_CHECK_NESTING = "Check the brackets, and that no alias stands inside its own anchor."
