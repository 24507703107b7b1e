{# The package's on-run-start hook. It does for dbt's own materializations what they do not know to do. #}
{% macro before_run() %}
  {% set runs_hooks = freshet.is_running() or execute and flags.WHICH == 'freshness' %}
  {% set run = freshet.survey() if runs_hooks else none %}
  {% if run %}
    {% do freshet.check_stream_readers(run) %}
    {% do freshet.check_replaced(run) %}
    {% do freshet.check_upstream(run) %}
    {# Nothing is written until every check has passed. #}
    {% if not run.is_retry %}
      {% do freshet.assign_streams(run) %}
      {% do freshet.hand_over_tables(run) %}
      {% if flags.EMPTY %}{% do freshet.hold_downstream(run) %}{% endif %}
    {% endif %}
  {% endif %}
  {{ return('') }}
{% endmacro %}


{% macro before_clone() %}
  {% set run = freshet.survey() %}
  {% if run %}
    {% do freshet.check_cloned(run) %}
    {% do freshet.check_upstream(run) %}
  {% endif %}
{% endmacro %}


{# For freshet tables whose models have become dbt's own. It swaps out a table or a view, but writes into these. #}
{% macro hand_over_tables(run) %}
  {% for node in run.selected.values() if node.config.materialized in ['incremental', 'seed'] and freshet.path_of(node) in run.tables %}
    {% set relation = freshet.relation_of(node) %}
    {% do run_query('select ' ~ freshet.call_sql('detach', relation)) %}
    {% do log("Detached " ~ relation ~ ", because dbt now writes it. It keeps its rows and is no longer refreshed, "
        ~ "even if its model fails.", info=true) %}
  {% endfor %}
{% endmacro %}
