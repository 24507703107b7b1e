-- Objects on hold. pg_restore --no-owner and REASSIGN OWNED can give an ordinary role's object to a superuser. The
-- object's stored SQL must not run with that superuser's rights until the superuser vouches for it.

-- The author of a table, a stream or a task's anchor. That is the role that owned the object when it was last defined,
-- or the role that ALTER ... OWNER TO last named. A restore may add two rows for one object: one by that command, and
-- one from the dump. Both must then vouch for it.
CREATE TABLE freshet.authors (
    object regclass NOT NULL,
    author text NOT NULL,                    -- a name, because a restored database may lack the role
    is_superuser boolean NOT NULL);
COMMENT ON TABLE freshet.authors IS 'Internal: who owned each object when it was defined or handed over.';
CREATE INDEX ON freshet.authors (object);

-- A dump leaves out a superuser's row if an ordinary role owns the object now. The superuser no longer vouches for it.
SELECT pg_extension_config_dump('freshet.authors', $$
    WHERE object IN (SELECT name FROM freshet.definitions UNION ALL SELECT name FROM freshet.stream_definitions
                     UNION ALL SELECT anchor FROM freshet.task_definitions UNION ALL SELECT anchor FROM freshet.pipe_definitions)
      AND (NOT is_superuser OR object::oid IN (
          SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_roles r ON r.oid = c.relowner WHERE r.rolsuper))$$);

CREATE VIEW freshet.unvouched AS
SELECT c.oid::regclass AS object,
       format('ALTER %s %I.%I OWNER TO ...', CASE c.relkind WHEN 'v' THEN 'VIEW' WHEN 'c' THEN 'TYPE' ELSE 'TABLE' END,
              n.nspname, c.relname) COLLATE "default" AS remedy
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_roles r ON r.oid = c.relowner
WHERE r.rolsuper
  AND (SELECT bool_and(a.is_superuser OR a.author = r.rolname) FROM freshet.authors a WHERE a.object = c.oid) IS NOT TRUE;
COMMENT ON VIEW freshet.unvouched IS 'Internal: the relations that a superuser owns and has not vouched for.';
