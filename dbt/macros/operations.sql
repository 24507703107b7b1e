{# For `dbt run-operation`. They take snapshots, histories and dimensions too. #}

{% macro refresh_dynamic_table(model_name, rebuild=false, version=none) %}
  {% set done = freshet.operate('refresh', model_name, version, {'rebuild': rebuild}) %}
  {% do log(model_name ~ ': ' ~ done.action ~ ' +' ~ done.rows_inserted ~ ' -' ~ done.rows_deleted, info=true) if done %}
  {{ return('') }}
{% endmacro %}


{% macro suspend_dynamic_table(model_name, version=none) %}
  {% do log(model_name ~ ': suspended', info=true) if freshet.operate('suspend', model_name, version) %}
  {{ return('') }}
{% endmacro %}


{% macro resume_dynamic_table(model_name, version=none) %}
  {% do log(model_name ~ ': resumed', info=true) if freshet.operate('resume', model_name, version) %}
  {{ return('') }}
{% endmacro %}


{% macro operate(function, model_name, version, arguments={}) %}
  {% set relation = ref(model_name, version=version) %}
  {% if not freshet.may_operate() %}{{ return(none) }}{% endif %}
  {% do freshet.require_extension() %}
  {{ return(freshet.first_row('select * from ' ~ freshet.call_sql(function, relation, arguments))) }}
{% endmacro %}


{# A hook may call an operation, and dbt also renders hooks when it only parses or compiles. #}
{% macro may_operate() %}
  {{ return(not flags.EMPTY and (freshet.is_running() or execute and flags.WHICH == 'run-operation')) }}
{% endmacro %}
