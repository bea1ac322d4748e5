-- What a curator needs to know of each table, beyond what a policy rests on.
WITH RECURSIVE tables AS (
    SELECT c.oid, nspname, relname, relkind, relispartition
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
-- The columns whose values show in another table: through a view, or through inheritance in either
-- direction. Number 0 stands for the rows themselves.
direct AS (
    SELECT ev_class AS root, refobjid AS source, refobjsubid AS number
    FROM pg_rewrite r JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
    WHERE ev_type = '1' AND refclassid = 'pg_class'::regclass AND refobjid <> ev_class
    UNION ALL
    SELECT root, source, attnum
    FROM pg_inherits, LATERAL (VALUES (inhrelid, inhparent), (inhparent, inhrelid)) kin (root, source)
    JOIN pg_attribute ON attrelid = source AND attnum > 0 AND NOT attisdropped
    WHERE NOT (SELECT relispartition FROM pg_class WHERE oid = inhrelid) OR root = inhrelid
),
reads AS (
    SELECT direct.* FROM direct JOIN tables ON tables.oid = root AND NOT relispartition
    UNION
    SELECT reads.root, direct.source, direct.number
    FROM reads JOIN direct ON direct.root = reads.source
    JOIN tables viewing ON viewing.oid = reads.root AND viewing.relkind IN ('v', 'm')
),
derived AS (
    SELECT root, json_agg(json_build_array(nspname, relname, attname)) AS list
    FROM reads JOIN tables ON tables.oid = source
    LEFT JOIN pg_attribute ON attrelid = source AND attnum = number
    GROUP BY root
)
SELECT nspname AS schema, relname AS name, relkind IN ('v', 'f') AS virtual,
       tables.oid IN (SELECT inhrelid FROM pg_inherits) AND NOT EXISTS (
           SELECT FROM pg_attribute WHERE attrelid = tables.oid AND attnum > 0 AND attinhcount = 0) AS partition,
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
