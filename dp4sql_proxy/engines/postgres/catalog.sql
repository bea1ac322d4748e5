-- Every table, or those that $1 (schemas) and $2 (names) list, as one JSON document.
WITH RECURSIVE tables AS (
    SELECT c.oid, n.nspname, c.relname, c.relkind
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
      AND NOT c.relispartition
      AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
      AND ($1::text[] IS NULL OR (n.nspname, c.relname) IN (SELECT * FROM unnest($1::text[], $2::text[])))
),
-- A table, and the partitions and inheritance children that a scan of it reads.
family (root, member) AS (
    SELECT oid, oid FROM tables
    UNION
    SELECT root, inhrelid FROM family JOIN pg_inherits ON inhparent = member
),
-- The same, and all that its views read.
sources (root, member) AS (
    SELECT oid, oid FROM tables
    UNION
    SELECT root, next.member FROM sources, LATERAL (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = sources.member
        UNION ALL
        SELECT d.refobjid
        FROM pg_rewrite r
        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
        WHERE r.ev_class = sources.member AND d.refclassid = 'pg_class'::regclass
    ) next (member)
),
-- Tables whose rows can differ between two equal snapshots.
unsteady AS (
    SELECT root FROM sources JOIN pg_class c ON c.oid = member
    WHERE c.relkind NOT IN ('r', 'p', 'v') OR c.relpersistence <> 'p' OR c.relrowsecurity OR EXISTS (
        SELECT FROM pg_rewrite r
        WHERE r.ev_class = c.oid AND (
            r.ev_action::text ~ '\{(SQLVALUEFUNCTION|COERCEVIAIO|TABLESAMPLECLAUSE) |:limitCount \{|:relid \d{1,4} '
            OR r.ev_action::text ~ ':has(WindowFuncs|DistinctOn) true'
            OR EXISTS (
                SELECT FROM regexp_matches(r.ev_action::text, ':(?:op)?funcid (\d+)', 'g') called
                WHERE (SELECT provolatile FROM pg_proc WHERE oid = called[1]::oid) <> 'i')))
),
-- A view's tree, pruned leaf by leaf to the nodes that hold a timestamptz (type 1184), an array or range of
-- them, or a whole row. Those are marked with chr(1).
pruned (root, tree, is_done) AS (
    SELECT root, regexp_replace(
        regexp_replace(r.ev_action::text, '\\.', '', 'g'),
        'type (1184|1185|3910|3911|4534) |:varattno 0 ', chr(1), 'g'), false
    FROM sources JOIN pg_class c ON c.oid = member JOIN pg_rewrite r ON r.ev_class = c.oid
    WHERE c.relkind = 'v'
    UNION ALL
    SELECT root, next, next = tree FROM pruned, regexp_replace(tree, '\{[^{}\x01]*\}', '', 'g') next
    WHERE NOT is_done
),
-- Views that may convert to or from timestamptz by the session's time zone, or read its local clock.
zoned AS (
    SELECT root FROM pruned
    WHERE is_done AND (tree ~ '\{COERCEVIAIO ' OR EXISTS (
        SELECT FROM regexp_matches(tree, ':(?:op)?funcid (\d+)', 'g') called
        JOIN pg_proc p ON p.oid = called[1]::oid
        JOIN pg_type t ON t.oid = p.prorettype OR t.oid = ANY (p.proargtypes)
        WHERE provolatile <> 'i' AND pronargs > 0 AND (t.oid = 1184 OR t.typtype = 'p')))
    UNION
    SELECT root FROM sources JOIN pg_class c ON c.oid = member JOIN pg_rewrite r ON r.ev_class = c.oid
    WHERE c.relkind = 'v' AND r.ev_action::text ~ '\{SQLVALUEFUNCTION :op \d+ :type (1082|1083|1114|1266) '
),
-- A child may drop NOT NULL, and a foreign table never enforces it.
nullable AS (
    SELECT DISTINCT root, a.attname
    FROM family JOIN pg_class c ON c.oid = member JOIN pg_attribute a ON a.attrelid = member AND a.attnum > 0
    WHERE NOT a.attnotnull OR c.relkind = 'f' OR (member, a.attnum) IN (
        SELECT conrelid, conkey[1] FROM pg_constraint WHERE contype = 'n' AND NOT convalidated)
),
-- Each column's type, and the types under it if it is a domain.
typed (root, number, name, collated, type, modifier, domain) AS (
    SELECT attrelid, attnum, attname, attcollation, atttypid, atttypmod, false
    FROM tables JOIN pg_attribute ON attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT root, number, name, collated, typbasetype, typtypmod, true
    FROM typed JOIN pg_type ON pg_type.oid = type AND typtype = 'd'
),
columns AS (
    SELECT typed.root, json_agg(json_build_object(
        'name', name,
        'type', t.typname,
        'type_schema', n.nspname,
        'declared', format_type(type, modifier),
        'domain', domain,
        'labels', CASE WHEN t.typtype = 'e' THEN
            ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = type ORDER BY enumsortorder) END,
        'collation', CASE WHEN co.collname <> 'default' THEN co.oid END,
        'deterministic', co.collisdeterministic IS NOT false,
        'nullable', nullable.root IS NOT NULL,
        'comment', d.description,
        'computed_from', ARRAY(
            SELECT input.attname
            FROM pg_attrdef, regexp_matches(adbin::text, ':varattno (\d+)', 'g') used, pg_attribute input
            WHERE (adrelid, adnum) = (typed.root, number)
              AND (input.attrelid, input.attnum) = (adrelid, used[1]::int2))
    ) ORDER BY number) AS list
    FROM typed
    JOIN pg_type t ON t.oid = type AND t.typtype <> 'd'
    JOIN pg_namespace n ON n.oid = t.typnamespace
    LEFT JOIN pg_collation co ON co.oid = collated
    LEFT JOIN nullable ON nullable.root = typed.root AND nullable.attname = name
    LEFT JOIN pg_description d
        ON d.objoid = typed.root AND d.classoid = 'pg_class'::regclass AND d.objsubid = number
    GROUP BY typed.root
)
SELECT coalesce(json_agg(json_build_object(
    'schema', nspname,
    'name', relname,
    'comment', obj_description(tables.oid, 'pg_class'),
    'steady', tables.oid NOT IN (SELECT root FROM unsteady),
    'zoned', tables.oid IN (SELECT root FROM zoned),
    'lockable', relkind IN ('r', 'p', 'v') AND has_table_privilege(tables.oid, 'SELECT'),
    'inherited', relkind <> 'p' AND tables.oid IN (SELECT inhparent FROM pg_inherits),
    'descendants', ARRAY(
        SELECT json_build_array(n.nspname, c.relname)
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = ANY (members.list) AND c.oid <> tables.oid AND NOT c.relispartition),
    'porous', relkind = 'v' AND NOT EXISTS (
        SELECT FROM pg_class c, pg_options_to_table(c.reloptions)
        WHERE c.oid = tables.oid AND CASE WHEN option_name = 'security_barrier' THEN option_value::bool END),
    'sources', read.list,
    'columns', coalesce(columns.list, '[]'),
    'keys', ARRAY(
        SELECT json_build_object('primary', indisprimary, 'columns', ARRAY(
            SELECT attname
            FROM unnest(indkey[:indnkeyatts - 1]) WITH ORDINALITY k (number, place)
            JOIN pg_attribute ON attrelid = indrelid AND attnum = number
            ORDER BY place))
        FROM pg_index
        WHERE indrelid = tables.oid AND indisunique AND indisvalid AND NOT indisexclusion
          AND indpred IS NULL AND indexprs IS NULL
          -- Another operator class may tell apart values that `=` does not.
          AND NOT EXISTS (
              SELECT FROM pg_opclass o
              WHERE o.oid = ANY (indclass) AND NOT opcdefault AND opcname !~ '^(text|varchar|bpchar)_(pattern_)?ops$')
        ORDER BY indisprimary DESC, indexrelid),
    -- One that a single partition or child declares still tells who owns the rows.
    'foreign_keys', ARRAY(
        SELECT json_build_object(
            'parent', ARRAY[pn.nspname, parent.relname],
            'pairs', ARRAY(
                SELECT ARRAY[a.attname, b.attname]
                FROM unnest(conkey, confkey) WITH ORDINALITY k (own, other, place)
                JOIN pg_attribute a ON a.attrelid = conrelid AND a.attnum = own
                JOIN pg_attribute b ON b.attrelid = confrelid AND b.attnum = other
                ORDER BY place),
            'enforced', conrelid = tables.oid AND convalidated AND NOT row_security_active(confrelid)
                AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = c.oid AND tgenabled IN ('D', 'R')))
        FROM pg_constraint c
        JOIN pg_class parent ON parent.oid = confrelid
        JOIN pg_namespace pn ON pn.oid = parent.relnamespace
        WHERE conrelid = ANY (members.list) AND contype = 'f' AND conparentid = 0
        ORDER BY conrelid <> tables.oid, c.oid)
) ORDER BY nspname, relname), '[]')::text
FROM tables
JOIN (SELECT root, array_agg(member) AS list FROM family GROUP BY root) members ON members.root = tables.oid
JOIN (SELECT root, array_agg(member::int8) AS list FROM sources GROUP BY root) read ON read.root = tables.oid
LEFT JOIN columns ON columns.root = tables.oid
