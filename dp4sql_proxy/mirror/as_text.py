"""Columns that are read as text, though their stored type compares in its own way: citext ignores case.

In the mirror they have a domain over text, which marks them wherever they go in a node tree. A statement may
show them, count them, and test them for NULL. To do more it must say that it means their text.
"""

import re

from dp4sql_proxy.errors import Unsupported

DOMAIN = "dp4sql.as_text"

# lower, upper, length, char_length, ILIKE and NOT ILIKE, whose OIDs are fixed.
_CASE_BLIND = "870|871|1257|1317|1381|1633|1634"


def refuse_comparisons(tree: str, domain_oid: int) -> None:
    marked = f":vartype {domain_oid} "
    if marked not in tree:
        return
    column = rf"\{{VAR [^{{}}]*{marked}[^{{}}]*\}}"
    harmless = [
        rf"\{{RELABELTYPE :arg {column} [^{{}}]*:relabelformat 1 ",  # an explicit cast
        rf"\{{COERCEVIAIO :arg {column}",
        rf"funcid (?:{_CASE_BLIND}) [^{{}}]*\{{RELABELTYPE :arg {column}",
        rf"\{{NULLTEST :arg {column}",
        r":joinaliasvars .*? :joinleftcols",
    ]
    # So is an output that nothing sorts or groups, unless a subquery or a set operation compares it.
    if not re.search(
        rf":subLinkType 4 |:paramtype {domain_oid} |:op [123] :all false|:op [23] :all true", tree
    ):
        harmless.append(rf"\{{TARGETENTRY :expr {column} :resno \d+ :resname (?:\\.|\S)+ :ressortgroupref 0 ")
    if marked in re.sub("|".join(harmless), "", tree):
        raise Unsupported(
            f"a column of type {DOMAIN} cannot be compared, sorted or grouped as it is",
            "Its stored type (citext, for one) may compare otherwise than text does. Write lower(column) to "
            "ignore case, or column::text to use its exact text.",
        )
