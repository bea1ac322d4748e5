-- Changes whenever catalog.sql could describe the relations $1 differently, and is far cheaper to run:
-- DDL deletes catalog rows, or writes them under a later transaction ID.
SELECT count(*) || ' ' || sum(xmin::text::int8) || ' ' || (
    SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = current_user)
FROM (
    SELECT xmin FROM pg_class WHERE oid = ANY ($1::oid[])
    UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0
    UNION ALL SELECT xmin FROM pg_constraint WHERE conrelid = ANY ($1)
    UNION ALL SELECT xmin FROM pg_index WHERE indrelid = ANY ($1)
    UNION ALL SELECT xmin FROM pg_inherits WHERE inhparent = ANY ($1)
    UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = ANY ($1)
    UNION ALL SELECT xmin FROM pg_trigger WHERE tgenabled <> 'O'
    UNION ALL SELECT xmin FROM pg_type WHERE oid IN (SELECT enumtypid FROM pg_enum)
    UNION ALL SELECT xmin FROM pg_enum
    UNION ALL SELECT xmin FROM pg_namespace
    UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384
) rows
