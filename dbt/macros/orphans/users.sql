{# By the name of each orphan, what uses it. A relation goes by its name, so that another orphan can be recognized. #}
{% macro users_of(orphans) %}
  {% set users = {} %}
  {% for orphan in orphans %}
    {% set found = [] %}
    {% for source in graph.sources.values() if freshet.path_of(source) | replace('"', '') == orphan.path %}
      {% do found.append('the source ' ~ source.source_name ~ '.' ~ source.name) %}
    {% endfor %}
    {% do users.update({orphan.name: found}) %}
  {% endfor %}
  {% for name, user in freshet.users_in_catalog(users | list) %}{% do users[name].append(user) %}{% endfor %}
  {{ return(users) }}
{% endmacro %}


{# Pairs of a name and a user. The object's own indexes, constraints and policies are parts of it, and no users. #}
{% macro users_in_catalog(names) %}
  {% set query %}
    with orphans as (
        select name, c.oid, reltype, typarray from unnest({{ freshet.literal(names) }}) as name
        join pg_class c on c.oid = to_regclass(name) join pg_type t on t.oid = reltype),
    uses (name, classid, objid) as (
        select o.name, 'pg_class'::regclass::oid, d.name::oid
        from orphans o join freshet.dependents d on d.source = o.oid and is_direct
        union
        select name, classid, objid from orphans o join pg_depend d
            on refclassid = 'pg_class'::regclass and refobjid = o.oid
            or refclassid = 'pg_type'::regclass and refobjid in (reltype, typarray)
        where deptype = 'n' and not exists (
            select from pg_depend part where (part.classid, part.objid) = (d.classid, d.objid) and part.deptype in ('a', 'i')
                and part.refclassid = 'pg_class'::regclass and part.refobjid = o.oid)
        union
        -- PostgreSQL would drop these two with the table, and say nothing.
        select name, p.tableoid, p.oid from orphans o join pg_publication_rel p on prrelid = o.oid
        union
        select name, t.tableoid, t.oid from orphans o join pg_trigger t on tgrelid = o.oid join pg_proc f on f.oid = tgfoid
        where not tgisinternal and pronamespace <> 'freshet'::regnamespace)
    select distinct name, case when c.oid is null then pg_describe_object(classid, objid, 0) else format('%I.%I', nspname, relname) end
    from uses
    left join pg_rewrite r on classid = 'pg_rewrite'::regclass and r.oid = objid
    left join pg_class c on c.oid = case when classid = 'pg_class'::regclass then objid else ev_class end
    left join pg_namespace n on n.oid = relnamespace
    order by 1, 2
  {% endset %}
  {{ return(run_query(query).rows | map('list') | list) }}
{% endmacro %}
