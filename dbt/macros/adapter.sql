{#
  dbt takes no materialization of its own from a package, and runs no hook for `clone` or `show`. But its adapter finds
  these three macros by name, and prefers a package's to its own. Each ends by calling dbt's.
#}

{# The first thing that `dbt clone` asks of the database. #}
{% macro list_schemas(database) %}
  {% if flags.WHICH == 'clone' %}{% do freshet.before_clone() %}{% endif %}
  {{ return(dbt.list_schemas(database)) }}
{% endmacro %}


{#
  Readers follow a swap only if its two renames are one transaction. With `autocommit`, or after a hook outside the
  transaction, dbt has none open.
#}
{% macro rename_relation(from_relation, to_relation) %}
  {% set is_discarded = to_relation.identifier.endswith('__dbt_backup') and freshet.has_extension() %}
  {% if is_discarded %}{% do freshet.check_discarded(from_relation) %}{% endif %}
  {% set session = freshet.first_row(
      "select now() = statement_timestamp() as commits_alone, current_setting('dbt.swap', true) = 'open' as is_swapping") %}
  {% if session.commits_alone and is_discarded and freshet.readers_of(from_relation) %}
    {% do run_query("begin; set local dbt.swap = 'open'") %}
  {% endif %}
  {% set result = dbt.rename_relation(from_relation, to_relation) %}
  {% if session.is_swapping %}{% do run_query('commit') %}{% endif %}
  {{ return(result) }}
{% endmacro %}


{# A full refresh drops a seed and creates another, which no stream can follow. `dbt show` loads a seed too. #}
{% macro drop_relation(relation) %}
  {% if flags.WHICH in ['seed', 'build', 'show'] and relation.is_table and '__dbt_' not in relation.identifier %}
    {% for reader in freshet.readers_of(relation) if reader.kind == 'stream' %}
      {% do exceptions.raise_compiler_error(
          "Dropping " ~ relation ~ " would lose changes of the stream " ~ reader.name ~ ". Set `full_refresh: false` "
          ~ "on the seed. To give it other columns, alter its table, or drop the stream first.") %}
    {% endfor %}
  {% endif %}
  {{ return(dbt.drop_relation(relation)) }}
{% endmacro %}
