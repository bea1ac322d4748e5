"""Reads the SQL that PostgreSQL's deparser writes.

That language is far smaller than SQL. Keywords are upper case, and names are lower case or quoted. Every
operator has its own parentheses, so there is no precedence to get wrong. There are no comments, and one kind
of string. sqlglot reads the clauses. We read the tokens and expressions, because sqlglot is made to
translate: it renames functions, reorders their arguments and takes names such as `qualify` for keywords.

| Text | Node |
|---|---|
| any call, and EXTRACT, TRIM, AT TIME ZONE, CURRENT_DATE... | Anonymous, under the function's name |
| `= <> < <= > >=`, with Any or All on the right if quantified | EQ, NEQ, LT, LTE, GT, GTE |
| any other operator | Operator; a prefix operator has no `this` |
| `x::type` | Cast, whose `to` is a Var with the type's name as written |
| `$1` | Parameter |
| `ROW(a, b)`, `(a, b)` | Tuple |
"""

import re
from collections.abc import Iterator
from typing import Any, cast

from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import ParseError
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.tokenizer_core import Token, TokenType

from dp4sql_proxy.errors import LimitExceeded, Unsupported

COMPARISON_NODES: dict[str, type[exp.Binary]] = {
    "=": exp.EQ,
    "<>": exp.NEQ,
    "<": exp.LT,
    "<=": exp.LTE,
    ">": exp.GT,
    ">=": exp.GTE,
}
NAME = r'(?:[a-z_][a-z0-9_]*|"(?:[^"]++|"")*+")'


def parse(sql: str) -> exp.Expr:
    """The tree of one deparsed query."""
    try:
        statements = _Parser(dialect=Postgres()).parse(list(_tokens(sql)), sql)
    except ParseError as error:
        if isinstance(error.__context__, RecursionError):
            raise LimitExceeded("the query is nested too deeply", "Split it into simpler parts.") from None
        raise _unreadable(error.errors[0]["highlight"] if error.errors else "") from error
    match statements:
        case [exp.Query() | exp.Values() as query]:
            return cast(exp.Expr, query)
    raise _unreadable(sql[:30])


def unquote(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def _unreadable(near: str) -> Unsupported:
    return Unsupported(
        f'the syntax at or near "{near}" is not supported in a query on protected data',
        "Write that part with ordinary operators and function calls.",
    )


_TOKEN = re.compile(
    rf"""\s*(?:
      '(?P<string>(?:[^']++|'')*+)'
    | ::(?P<type>{NAME}(?:\.{NAME})?(?:\ [a-z]+|\([-0-9,]+\))*(?:\[\])*)
    | (?P<boolean>(?:true|false)\b)
    | (?P<name>{NAME})
    | (?P<keyword>(?:GROUP\ BY|ORDER\ BY|PARTITION\ BY|GROUPING\ SETS|[A-Z][A-Z0-9_]*))
    | (?P<number>[0-9]+(?:\.[0-9]+)?)
    | \$(?P<parameter>[0-9]+)
    | (?P<operator>[-+*/<>=~!@\#%^&|`?]+)
    | (?P<mark>\S)
    )""",
    re.VERBOSE,
)
_TOKEN_TYPES = {
    "string": TokenType.STRING,
    "type": TokenType.DCOLON,
    "name": TokenType.IDENTIFIER,
    "number": TokenType.NUMBER,
    "parameter": TokenType.PARAMETER,
    "operator": TokenType.OPERATOR,
}
_WORDS = {**Postgres.Tokenizer.KEYWORDS, **Postgres.Tokenizer.SINGLE_TOKENS}


def _tokens(sql: str) -> Iterator[Token]:
    for found in _TOKEN.finditer(sql):
        kind = cast(str, found.lastgroup)
        text = found[kind]
        type = _TOKEN_TYPES.get(kind) or _WORDS.get(text.upper(), TokenType.VAR)
        text = text.replace("''", "'") if kind == "string" else unquote(text) if kind == "name" else text
        yield Token(type, text, start=found.start(kind), end=found.end(kind) - 1)


# In SUBSTRING(s FROM 1 FOR 2) and its like, these stand where an ordinary call has commas.
_SEPARATORS = {"FROM", "FOR", "PLACING", "SIMILAR", "ESCAPE"}
_TRIMS = {"BOTH": "btrim", "LEADING": "ltrim", "TRAILING": "rtrim"}
_NORMAL_FORMS = {"NFC", "NFD", "NFKC", "NFKD"}
_QUERY_STARTS = {TokenType.SELECT, TokenType.WITH, TokenType.VALUES}
_AFTER_A_QUERY = {TokenType.UNION, TokenType.INTERSECT, TokenType.EXCEPT}
_OPERAND_KEYWORDS = re.compile(r"CURRENT_\w+|LOCALTIME(STAMP)?|(SESSION_|SYSTEM_)?USER")


def _call(name: str, *args: exp.Expr) -> exp.Anonymous:
    return exp.Anonymous(this=name, expressions=list(args))


class _Parser(PostgresParser):
    def _parse_statement(self) -> exp.Expr | None:
        # sqlglot stops after an operand in parentheses.
        return self._parse_query_modifiers(self._parse_set_operations(self._parse_select(nested=True)))

    # The ways in which sqlglot's clauses ask for an expression.

    def _parse_disjunction(self) -> exp.Expr | None:
        ends = not self._curr or self._curr.token_type in (TokenType.FROM, TokenType.R_PAREN)
        return None if ends else self._expression()

    def _parse_bitwise(self) -> exp.Expr | None:
        return self._operand()

    def _parse_term(self, *args: Any, **options: Any) -> exp.Expr | None:
        return self._operand()

    def _parse_function(self, *args: Any, **options: Any) -> exp.Expr | None:
        if self._curr.token_type == TokenType.IDENTIFIER and self._next.token_type == TokenType.L_PAREN:
            return self._operand()
        return None

    def _expression(self) -> exp.Expr:
        if self._match(TokenType.NOT):
            return exp.Not(this=self._operand())
        if self._match(TokenType.OPERATOR):
            return exp.Operator(operator=self._prev.text, expression=self._operand())
        left = self._operand()
        for token, connector in ((TokenType.AND, exp.And), (TokenType.OR, exp.Or)):
            if self._curr.token_type == token:
                parts = [left]
                while self._match(token):
                    parts.append(self._operand())
                return _balanced(connector, parts)
        if self._match(TokenType.OPERATOR):
            return self._operator(self._prev.text, left)
        if self._match(TokenType.IS):
            return self._test(left)
        if self._match(TokenType.IN):
            return exp.In(this=left, query=self._operand())
        if self._match(TokenType.COLLATE):
            return exp.Collate(this=left, expression=self._name())
        if self._match_text_seq("AT", "TIME", "ZONE"):
            return _call("timezone", self._operand(), left)
        if self._match_text_seq("AT", "LOCAL"):
            return _call("timezone", left)
        if self._match_text_seq("OVERLAPS"):
            return _call("overlaps", *left.expressions, *self._operand().expressions)
        return left

    def _operator(self, name: str, left: exp.Expr) -> exp.Expr:
        if name == "=>":
            return exp.Kwarg(this=exp.Var(this=left.name), expression=self._operand())
        right: exp.Expr
        if self._match_set((TokenType.ANY, TokenType.ALL)):
            quantifier = exp.Any if self._prev.token_type == TokenType.ANY else exp.All
            right = quantifier(this=_as_subquery(self._operand()))
        else:
            right = self._operand()
        if name in COMPARISON_NODES:
            return COMPARISON_NODES[name](this=left, expression=right)
        return exp.Operator(this=left, operator=name, expression=right)

    def _test(self, left: exp.Expr) -> exp.Expr:
        negated = bool(self._match(TokenType.NOT))
        test: exp.Expr
        if self._match(TokenType.NULL) or self._match_text_seq("UNKNOWN"):
            # Not the same as NOT (x IS NULL) when x is a row.
            return exp.Is(this=left, expression=exp.Null(), negate=negated or None)
        if self._match_text_seq("DISTINCT", "FROM"):
            test = exp.NullSafeNEQ(this=left, expression=self._operand())
        elif self._curr.token_type in (TokenType.TRUE, TokenType.FALSE):
            test = exp.Is(this=left, expression=self._operand())
        else:
            form = [exp.Literal.string(self._prev.text)] if self._match_texts(_NORMAL_FORMS) else []
            self._expect("NORMALIZED")
            test = _call("is_normalized", left, *form)
        return exp.Not(this=test) if negated else test

    def _operand(self) -> exp.Expr:
        node = self._primary()
        while True:
            if self._match(TokenType.DCOLON):
                node = exp.Cast(this=node, to=exp.Var(this=self._prev.text))
            elif self._match(TokenType.L_BRACKET):
                node = exp.Bracket(this=node, expressions=[self._subscript()])
                self._expect("]")
            else:
                return node

    def _subscript(self) -> exp.Expr:
        low = None if self._curr.token_type == TokenType.COLON else self._operand()
        if not self._match(TokenType.COLON):
            return cast(exp.Expr, low)
        high = None if self._curr.token_type == TokenType.R_BRACKET else self._operand()
        return exp.Slice(this=low, expression=high)

    def _primary(self) -> exp.Expr:
        token = self._curr
        if not token:
            self.raise_error("Expected an expression")
        if token.token_type == TokenType.L_PAREN:
            return self._parenthesised()
        self._advance()
        called = self._curr.token_type == TokenType.L_PAREN
        match token.token_type:
            case TokenType.STRING:
                return exp.Literal.string(token.text)
            case TokenType.NUMBER:
                return exp.Literal(this=token.text, is_string=False)
            case TokenType.TRUE | TokenType.FALSE:
                return exp.Boolean(this=token.token_type == TokenType.TRUE)
            case TokenType.NULL:
                return exp.Null()
            case TokenType.PARAMETER:
                return exp.Parameter(this=exp.Literal.number(token.text))
            case TokenType.IDENTIFIER:
                return self._function(token.text) if called else self._named(token.text)
            case TokenType.CASE:
                return self._case()
            case TokenType.EXISTS:
                return exp.Exists(this=self._parenthesised().this)
            case TokenType.ARRAY if called:
                return exp.Array(expressions=[self._parenthesised().this])
            case TokenType.ARRAY:
                return exp.Array(expressions=self._list("[", "]"))
            case TokenType.ROW:
                return exp.Tuple(expressions=self._list("(", ")"))
        if token.text == "VARIADIC":
            return exp.Variadic(this=self._operand())
        if token.text in _NORMAL_FORMS:
            return exp.Literal.string(token.text)
        if called and token.text.isupper():
            return self._function(token.text)
        if not _OPERAND_KEYWORDS.fullmatch(token.text):
            self.raise_error("Expected an expression", token)
        return _call(token.text.lower())

    def _parenthesised(self) -> exp.Expr:
        self._expect("(")
        node: exp.Expr
        if self._curr.token_type in _QUERY_STARTS:
            node = exp.Subquery(this=self._parse_statement())
        else:
            items = self._parse_csv(self._parse_disjunction)
            if self._curr.token_type in _AFTER_A_QUERY:
                node = exp.Subquery(this=self._parse_query_modifiers(self._parse_set_operations(items[0])))
            else:
                node = exp.Paren(this=items[0]) if len(items) == 1 else exp.Tuple(expressions=items)
        self._expect(")")
        return node

    def _named(self, first: str) -> exp.Expr:
        identifier = exp.Identifier(this=first, quoted=True)
        if not self._match(TokenType.DOT):
            return exp.Column(this=identifier)
        if self._match_text_seq("*"):
            return exp.Column(this=exp.Star(), table=identifier)
        second = self._name()
        if self._curr.token_type == TokenType.L_PAREN:
            return self._function(f"{first}.{second.name}")
        return exp.Column(this=second, table=identifier)

    def _function(self, name: str) -> exp.Expr:
        self._expect("(")
        args: list[exp.Expr]
        if name == "EXTRACT":
            self._advance()
            field = exp.Literal.string(self._prev.text)
            self._expect("FROM")
            args = [field, self._operand()]
        elif name == "POSITION":
            sought = self._operand()
            self._expect("IN")
            args = [self._operand(), sought]
        elif name == "TRIM" and self._match_texts(_TRIMS):
            name = _TRIMS[self._prev.text]
            characters = [] if self._curr.token_type == TokenType.FROM else [self._operand()]
            self._expect("FROM")
            args = [self._operand(), *characters]
        else:
            args = self._arguments()
        self._expect(")")
        return cast(exp.Expr, self._parse_window(_call(name.lower(), *args)))

    def _arguments(self) -> list[exp.Expr]:
        if self._curr.token_type == TokenType.R_PAREN:
            return []
        if self._match_text_seq("*"):
            return [exp.Star()]
        distinct = self._match(TokenType.DISTINCT)
        args = [self._expression()]
        while self._match(TokenType.COMMA) or self._match_texts(_SEPARATORS):
            args.append(self._expression())
        if distinct:
            args = [exp.Distinct(expressions=args)]
        return [*args[:-1], cast(exp.Expr, self._parse_order(args[-1]))]

    def _case(self) -> exp.Expr:
        subject = None if self._curr.token_type == TokenType.WHEN else self._operand()
        branches = []
        while self._match(TokenType.WHEN):
            test = self._expression()
            self._expect("THEN")
            branches.append(exp.If(this=test, true=self._expression()))
        otherwise = self._expression() if self._match(TokenType.ELSE) else None
        self._expect("END")
        return exp.Case(this=subject, ifs=branches, default=otherwise)

    def _list(self, opening: str, closing: str) -> list[exp.Expr]:
        self._expect(opening)
        if self._match_text_seq(closing):
            return []
        items = self._parse_csv(self._expression)
        self._expect(closing)
        return items

    def _name(self) -> exp.Identifier:
        if not self._match(TokenType.IDENTIFIER):
            self.raise_error("Expected a name")
        return exp.Identifier(this=self._prev.text, quoted=True)

    def _expect(self, text: str) -> None:
        if not self._match_text_seq(text):
            self.raise_error(f"Expected {text}")


def _as_subquery(node: exp.Expr) -> exp.Expr:
    """ANY (ARRAY(SELECT ...)) is ANY (SELECT ...)."""
    match node:
        case exp.Paren(this=exp.Array(expressions=[exp.Select() | exp.SetOperation() as query])):
            return exp.Subquery(this=query)
    return node


def _balanced(connector: type[exp.Binary], parts: list[exp.Expr]) -> exp.Expr:
    """A tree of logarithmic depth, so that a thousand ORs do not count as deep nesting."""
    if len(parts) == 1:
        return parts[0]
    middle = (len(parts) + 1) // 2
    left, right = _balanced(connector, parts[:middle]), _balanced(connector, parts[middle:])
    return connector(this=left, expression=right)
