-- What a curator needs to know of each table, beyond what a policy rests on.
WITH RECURSIVE tables AS (
    SELECT c.oid, nspname, relname, relkind
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
),
-- Each column's type, and the types under it if it is a domain.
typed (root, name, type) AS (
    SELECT attrelid, attname, atttypid FROM tables JOIN pg_attribute ON attrelid = tables.oid AND attnum > 0
    UNION ALL
    SELECT root, name, typbasetype FROM typed JOIN pg_type ON pg_type.oid = type AND typtype = 'd'
),
checks AS (
    SELECT root, json_agg(json_build_array(name, pg_get_expr(conbin, conrelid)) ORDER BY conname) AS list
    FROM (
        SELECT conrelid, NULL, c.* FROM pg_constraint c
        UNION ALL
        SELECT root, name, c.* FROM typed JOIN pg_constraint c ON contypid = type
    ) found (root, name)
    WHERE contype = 'c' AND convalidated AND NOT (connoinherit AND conrelid <> 0)
    GROUP BY root
),
-- The columns that a view reads, through other views too. Number 0 stands for the rows themselves.
direct AS (
    SELECT ev_class AS root, refobjid AS source, refobjsubid AS number
    FROM pg_rewrite r JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
    WHERE ev_type = '1' AND refclassid = 'pg_class'::regclass AND refobjid <> ev_class
),
reads AS (
    SELECT direct.* FROM direct JOIN tables ON tables.oid = root
    UNION
    SELECT reads.root, direct.source, direct.number FROM reads JOIN direct ON direct.root = reads.source
),
derived AS (
    SELECT root, json_agg(json_build_array(name, nspname, relname, attname)) AS list
    FROM (
        SELECT *, NULL AS name FROM reads
        UNION ALL
        SELECT adrelid, adrelid, used[1]::int, attname
        FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum AND attgenerated <> '',
             regexp_matches(adbin::text, ':varattno (\d+)', 'g') used
    ) found
    JOIN tables ON tables.oid = source
    LEFT JOIN pg_attribute ON attrelid = source AND attnum = number
    GROUP BY root
)
SELECT nspname AS schema, relname AS name, relkind IN ('v', 'f') AS virtual,
       has_schema_privilege(nspname, 'USAGE') AND has_any_column_privilege(tables.oid, 'SELECT') AS readable,
       has_table_privilege(tables.oid, 'DELETE, TRUNCATE')
           OR has_any_column_privilege(tables.oid, 'INSERT, UPDATE') AS writable,
       coalesce(checks.list, '[]') AS checks,
       coalesce(derived.list, '[]') AS derived,
       ARRAY(
           SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
           WHERE indrelid IN (SELECT tables.oid UNION SELECT relid FROM pg_partition_tree(tables.oid))
             AND indisvalid AND indpred IS NULL
       ) AS indexed
FROM tables LEFT JOIN checks ON checks.root = tables.oid LEFT JOIN derived ON derived.root = tables.oid
