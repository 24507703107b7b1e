{#
  A mark says who has built an object. It is JSON in the comment on the object's row type: tables and views both have
  one, `persist_docs` leaves it alone, and writing it locks out no reader. A dump does not carry it.

  builders     each project and target that has built the object
  model        the id of the node that built it last
  fingerprint  of its name and its query at that time
  is_hidden    for a stream: the graph does not show that the model names it
#}

{% macro builder() %}
  {{ return({'project': project_name, 'profile': target.profile_name, 'target': target.name, 'schema': target.schema}) }}
{% endmacro %}


{% macro mark(relation, is_stream=false) %}
  {% for object in freshet.own_objects('c.oid = ' ~ freshet.regclass(relation)) if object.mark or not object.comment %}
    {% set builders = object.mark.builders if object.mark else [] %}
    {% set mark = {
        'builders': builders if freshet.builder() in builders else builders + [freshet.builder()],
        'model': model.unique_id,
        'fingerprint': object.fingerprint,
        'is_hidden': is_stream and object.path not in freshet.streams_named(graph.nodes[model.unique_id])} %}
    {% if mark != object.mark %}
      {% do run_query('comment on type ' ~ object.name ~ ' is ' ~ freshet.literal({'freshet_dbt': mark})) %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{# The freshet tables, streams and live views that dbt's role owns, each with its `mark` or none. #}
{% macro own_objects(condition='true') %}
  {% set query %}
    select format('%I.%I', nspname, relname) as name, lower(nspname || '.' || relname) as path,
           nspname as schema, relname as identifier, o.kind, o.state, o.target_lag, o.has_immutable_rows,
           encode(sha256(convert_to(row(nspname, relname, o.query)::text, 'UTF8')), 'hex') as fingerprint,
           obj_description(reltype, 'pg_type') as comment
    from (
        select name::oid, replace(kind, 'query', 'dynamic table') as kind, query, state, target_lag,
               immutable_where is not null and data_timestamp is not null as has_immutable_rows
        from freshet.dynamic_tables
        union all
        select name::oid, 'stream', null, null, null, false from freshet.streams
        union all
        select distinct ev_class, 'live view', null, null, null, false
        from pg_depend join pg_rewrite r on classid = 'pg_rewrite'::regclass and objid = r.oid
        where refclassid = 'pg_proc'::regclass and refobjid = 'freshet.live_changes'::regproc) o
    join pg_class c on c.oid = o.name join pg_namespace n on n.oid = relnamespace
    where pg_has_role(relowner, 'usage') and {{ condition }}
    order by 1
  {% endset %}
  {% set objects = freshet.all_rows(query) %}
  {% for object in objects %}
    {% set comment = fromjson(object.comment or '{}') %}
    {% do object.update({'mark': comment.get('freshet_dbt') if comment is mapping else none}) %}
  {% endfor %}
  {{ return(objects) }}
{% endmacro %}
