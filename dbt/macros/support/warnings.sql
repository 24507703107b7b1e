{# A warning about cost. All rows are right, so it never fails a run: where dbt would make it an error, it is a plain line. #}
{% macro advise(message) %}
  {% set is_fatal = flags.WARN_ERROR or flags.WARN_ERROR_OPTIONS and flags.WARN_ERROR_OPTIONS.includes('JinjaLogWarning') %}
  {% do log(message, info=true) if is_fatal else exceptions.warn(message) %}
{% endmacro %}
