{# Suspends a table until its model next runs. A constraint tells it from one that its owner suspended. #}
{% macro hold(name) %}
  {% set table = freshet.literal(name) %}
  {% do run_query('select freshet.suspend(' ~ table ~ '); select freshet.lock_out_readers(' ~ table ~ '); alter table ' ~ name
      ~ ' drop constraint if exists suspended_by_dbt, add constraint suspended_by_dbt check (true) not valid') %}
{% endmacro %}


{% macro release_hold(relation) %}
  {% set held = "select true from pg_constraint where conname = 'suspended_by_dbt' and conrelid = " ~ freshet.regclass(relation) %}
  {% if freshet.first_row(held) %}
    {% do run_query('select ' ~ freshet.call_sql('resume', relation) ~ '; alter table ' ~ relation
        ~ ' drop constraint suspended_by_dbt') %}
  {% endif %}
{% endmacro %}
