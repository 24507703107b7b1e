-- Each live view, with its table if the role may see that too. A live view is a view that calls freshet.live_changes.
SELECT DISTINCT name::text AS id, 'live_view' AS type, name::text,
       CASE WHEN freshet.is_visible(source) THEN source::text END AS source
FROM (SELECT rule.ev_class::regclass, used.refobjid::regclass
      FROM pg_depend called
      JOIN pg_rewrite rule ON (called.classid, called.objid) = ('pg_rewrite'::regclass, rule.oid)
      JOIN pg_class viewing ON viewing.oid = rule.ev_class AND viewing.relkind = 'v'
      JOIN pg_depend used ON (used.classid, used.objid) = (called.classid, called.objid)
      WHERE (called.refclassid, called.refobjid) = ('pg_proc'::regclass, 'freshet.live_changes'::regproc)
        AND used.refclassid = 'pg_class'::regclass AND used.refobjid <> rule.ev_class) views (name, source)
WHERE freshet.is_visible(name)
