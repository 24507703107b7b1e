{# Moves aside a relation that the model cannot carry on, and returns it under its new name. #}
{% macro make_way(relation, kind, arguments, found, is_dry) %}
  {% if not found or found.kind == kind or (kind, found.kind) == ('live_view', 'view') %}
    {{ return(none) }}
  {% elif found.kind in ['snapshot', 'history', 'stream'] %}
    {% do freshet.refuse_to_discard(relation, found.kind) %}
  {% elif found.has_immutable_rows %}
    {% do freshet.refuse_to_discard(relation, 'table of immutable rows') %}
  {% elif found.kind == 'table' and kind in ['snapshot', 'history'] and freshet.has_versions(relation, arguments) %}
    {% if kind == 'history' %}{% do freshet.refuse_to_discard(relation, 'table of versions') %}{% endif %}
    {{ return(none) }}
  {% endif %}
  {% set old = relation.incorporate(type=found.type) %}
  {% set backup = make_backup_relation(relation, found.type) %}
  {% do drop_relation_if_exists(load_cached_relation(backup)) %}
  {% set successor = freshet.fill_aside(relation, arguments) if kind == 'query' and not is_dry else none %}
  {% do freshet.lock_out_readers(old) %}
  {% do freshet.drop_additions(old, keep={}) %}
  {% do adapter.rename_relation(old, backup) %}
  {% if successor %}{% do adapter.rename_relation(successor, relation) %}{% endif %}
  {{ return(backup) }}
{% endmacro %}


{#
  Makes the dynamic table under another name, so that the old relation can be read during the fill. A query that names
  its own relation would find the old one, so it is left to fail in the usual way.
#}
{% macro fill_aside(relation, arguments) %}
  {% if relation.render() in arguments.query %}{{ return(none) }}{% endif %}
  {% set successor = make_intermediate_relation(relation) %}
  {% do drop_relation_if_exists(load_cached_relation(successor)) %}
  {% do run_query('select ' ~ freshet.call_sql('create_dynamic_table', successor, arguments)) %}
  {{ return(successor) }}
{% endmacro %}


{% macro has_versions(relation, arguments) %}
  {% set names = ['dbt_valid_from', 'valid_from'] + (arguments.column_names or {}).values() | map('lower') | list %}
  {{ return(adapter.get_columns_in_relation(relation) | map(attribute='name') | map('lower') | select('in', names) | list != []) }}
{% endmacro %}


{% macro refuse_to_discard(relation, kind) %}
  {% do exceptions.raise_compiler_error(freshet.discarding(relation, kind)) %}
{% endmacro %}


{% macro discarding(relation, kind) %}
  {{ return(relation ~ " is a " ~ kind ~ ", whose rows cannot be computed again, and its model would now replace it. "
      ~ "Restore the model's `materialized`, give it another name, or drop it yourself.") }}
{% endmacro %}


{#
  PostgreSQL refuses to drop or retype a column that a view reads. Only then do the relation's views go, as they do
  whenever dbt replaces a table. An error that has another cause comes again, and the rollback restores them.
  Another role's view stays, and is in the way only if it reads such a column.
#}
{% macro run_under_views(relation, statements) %}
  {% set views = freshet.views_on(relation) %}
  {% set block %}
declare
  dbt_kept_views text[];
  dbt_detail text;
begin
  {{ statements }}
{%- if views %}
exception when dependent_objects_still_exist or feature_not_supported or invalid_table_definition
    or object_not_in_prerequisite_state then
  {%- for view in views %}
  begin
    drop {{ view.type | replace('_', ' ') }} if exists {{ view }} cascade;
  exception when insufficient_privilege then
    dbt_kept_views := array_append(dbt_kept_views, {{ freshet.literal(view.identifier) }});
  end;
  {%- endfor %}
  begin
    {{ statements }}
  exception when dependent_objects_still_exist or feature_not_supported then
    get stacked diagnostics dbt_detail = pg_exception_detail;
    if not exists (select from unnest(dbt_kept_views) as kept where strpos(dbt_detail, kept) > 0) then raise; end if;
    raise using errcode = sqlstate, message = sqlerrm, detail = dbt_detail,
        hint = 'dbt may not drop a view of another role. Have its owner drop it, run this model, and create it again.';
  end;
{%- endif %}
end
{% endset %}
  {% call statement('main') %}do {{ freshet.literal(block) }}{% endcall %}
  {% for view in views | reject('in', freshet.views_on(relation) if views else []) %}
    {% do adapter.cache_dropped(view) %}
    {% do log("Dropped " ~ view ~ ", because the columns of " ~ relation ~ " changed.", info=true) %}
  {% endfor %}
{% endmacro %}
