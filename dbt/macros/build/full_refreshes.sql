{# Warns of full refreshes that the user has not asked for. `found` is the relation as it was before this run, or none. #}
{% macro warn_of_full_refresh(relation, found) %}
  {% set table = freshet.describe(relation) %}
  {# A snapshot's configured mode is freshet's own choice. #}
  {% set is_asked_for = freshet.refresh_mode() == 'full' or table.kind == 'query' and table.configured_refresh_mode == 'full' %}
  {% if is_asked_for or not table.is_freshet %}{{ return(none) }}{% endif %}

  {% if table.refresh_mode == 'full' %}
    {% do freshet.advise("Every refresh of " ~ model.name ~ " is full: " ~ table.refresh_mode_reason ~ ". "
        ~ "To accept that, set `refresh_mode: full` on the model.") %}
  {% elif found and found.query == table.query and not should_full_refresh() %}
    {% set refresh = freshet.first_row('select reason ' ~ freshet.own_refreshes(relation) ~ " and action = 'full'") %}
    {% if refresh %}{% do freshet.advise("This refresh of " ~ model.name ~ " was full: " ~ refresh.reason ~ ".") %}{% endif %}
  {% endif %}
{% endmacro %}
