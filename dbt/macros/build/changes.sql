{# Obeys `on_configuration_change`. Returns the arguments and additions to use, and whether the configuration applies. #}
{% macro settle_changes(relation, arguments, additions, found) %}
  {% set policy = config.get('on_configuration_change') %}
  {% set is_guarded = policy != 'apply' and found and found.is_freshet
      and not freshet.is_placeholder(found) and not should_full_refresh() %}
  {% set old = freshet.changed_options(arguments, found) if is_guarded else {} %}
  {% set changes = old | list %}
  {% set present = freshet.present_additions(relation) if is_guarded else {} %}
  {% if is_guarded and present | sort != additions | sort %}
    {% do changes.append('indexes or constraints') %}
  {% endif %}
  {% if changes %}
    {% set message = "Configuration changes were identified for " ~ relation ~ " (" ~ changes | join(', ')
        ~ "), and `on_configuration_change` is `" ~ policy ~ "`. Set it to `apply`, or run with --full-refresh." %}
    {% do exceptions.raise_fail_fast_error(message) if policy == 'fail' else exceptions.warn(message) %}
  {% endif %}
  {# Edited SQL may take an addition away with its column, so even those that are present may have to be made. #}
  {% set kept = dict(additions.items() | selectattr(0, 'in', present)) if changes else additions %}
  {{ return({'arguments': dict(arguments, **old), 'additions': kept, 'applies': not changes}) }}
{% endmacro %}


{# The present value of each option for which the model has another. #}
{% macro changed_options(arguments, found) %}
  {% set old = {} %}
  {% if not freshet.is_same_lag(arguments.target_lag, found.target_lag) %}
    {% do old.update({'target_lag': found.target_lag}) %}
  {% endif %}
  {% for name, value in [('refresh_mode', found.configured_refresh_mode), ('immutable_where', found.immutable_where or '')] %}
    {% if arguments.get(name) not in [none, value] %}{% do old.update({name: value}) %}{% endif %}
  {% endfor %}
  {{ return(old) }}
{% endmacro %}


{% macro is_same_lag(one, other) %}
  {% if [one, other] | select('in', ['downstream', 'manual']) | list %}
    {{ return(one == other) }}
  {% endif %}
  {{ return(freshet.first_row(
      'select ' ~ freshet.literal(one) ~ '::interval = ' ~ freshet.literal(other) ~ '::interval as same').same) }}
{% endmacro %}
