{# Refuses to put another relation in the place of one whose rows cannot be computed again. #}

{% macro check_replaced(run) %}
  {% for node in run.selected.values() if node.resource_type in ['model', 'seed', 'snapshot'] %}
    {% set path, relation, materialized = freshet.path_of(node), freshet.relation_of(node), node.config.materialized %}
    {% set table = run.tables.get(path) %}
    {% set keeps_rows = materialized == 'incremental' and not freshet.is_full_refresh(node) %}
    {% set stream = freshet.stream_kept_in(run, node) %}
    {% if stream and materialized not in ['incremental', 'snapshot'] %}
      {% do freshet.refuse(run, freshet.discarding(relation, 'table of the changes that it has consumed from ' ~ stream)) %}
    {% elif path in run.streams %}
      {% do freshet.refuse(run, freshet.discarding(relation, 'stream')) %}
    {% elif not table or freshet.is_built_by_freshet(run, node) or table.is_placeholder %}
      {# freshet's materializations make their own checks. #}
    {% elif table.kind in ['snapshot', 'history'] %}
      {% do freshet.refuse(run, freshet.discarding(relation, table.kind)) %}
    {% elif table.has_immutable_rows and not keeps_rows %}
      {% do freshet.refuse(run, freshet.discarding(relation, 'table of immutable rows')) %}
    {% elif flags.EMPTY %}
      {% do freshet.refuse(run,
          "--empty does not change the freshet table " ~ relation ~ ", and its model is now materialized as `"
          ~ materialized ~ "`. Run that model once without --empty, or exclude it.") %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{# For a swap that is no node's own, such as that of the view which points to a model's latest version. #}
{% macro check_discarded(relation) %}
  {% set found = freshet.describe(relation) %}
  {% if found and found.kind in ['snapshot', 'history', 'stream'] and not freshet.is_placeholder(found) %}
    {% do freshet.refuse_to_discard(relation, found.kind) %}
  {% elif found and found.has_immutable_rows %}
    {% do freshet.refuse_to_discard(relation, 'table of immutable rows') %}
  {% endif %}
{% endmacro %}


{% macro check_cloned(run) %}
  {% for node in run.selected.values() %}
    {% set kept = freshet.record_at(run, node) or freshet.consumer_at(run, node) %}
    {% set other = freshet.path_of(node.defer_relation) %}
    {% if kept %}
      {% do freshet.refuse(run,
          "`dbt clone --full-refresh` would replace " ~ kept ~ " with a view, and its rows cannot be computed again. "
          ~ "Exclude " ~ node.name ~ ", or drop its table yourself.") %}
    {% elif freshet.has_consuming_hook(run, node) and (run.reads[node.unique_id].planned or other in freshet.streams_under_views()) %}
      {% do freshet.refuse(run,
          "`dbt clone` would run the hooks of " ~ node.name ~ ", which consume a stream. Exclude that model.") %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{# Names what has the node's name, if that keeps a past. #}
{% macro record_at(run, node) %}
  {% set path = freshet.path_of(node) %}
  {% if path in run.streams %}{{ return('the stream ' ~ run.streams[path].name) }}{% endif %}
  {% set table = run.tables.get(path) %}
  {{ return(freshet.named_record(table) if table and not table.is_placeholder else none) }}
{% endmacro %}


{% macro named_record(object) %}
  {% if object.kind != 'query' %}{{ return('the ' ~ object.kind ~ ' ' ~ object.name) }}{% endif %}
  {{ return('the immutable rows of ' ~ object.name if object.has_immutable_rows else none) }}
{% endmacro %}


{% macro consumer_at(run, node) %}
  {% set stream = freshet.stream_kept_in(run, node) %}
  {{ return('the changes that ' ~ freshet.path_of(node) ~ ' keeps from the stream ' ~ stream if stream else none) }}
{% endmacro %}


{# A project may have given dbt's `snapshot` to freshet. #}
{% macro is_built_by_freshet(run, node) %}
  {% set table = run.tables.get(freshet.path_of(node)) %}
  {{ return(node.config.materialized in freshet.materializations()
      or node.config.materialized == 'snapshot' and table and table.kind == 'snapshot') }}
{% endmacro %}
