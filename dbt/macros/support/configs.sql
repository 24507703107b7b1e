{#
  The value of the first of the given names that is set, as a config or under `meta`. One that the model's own config()
  sets comes before any that it inherits.
#}
{% macro option() %}
  {% set own, inherited = model.get('config_call_dict', {}), [] %}
  {% set places = [(model.config, own), (model.config.get('meta') or {}, own.get('meta') or {})] %}
  {% for name in varargs %}
    {% for values, own_names in places if values.get(name) is not none %}
      {% if name in own_names %}{{ return(values[name]) }}{% endif %}
      {% do inherited.append(values[name]) %}
    {% endfor %}
  {% endfor %}
  {{ return(inherited[0] if inherited else none) }}
{% endmacro %}


{% macro as_list(value) %}
  {{ return([value] if value is string else value) }}
{% endmacro %}


{% macro target_lag(default='1 minute') %}
  {% if freshet.option('scheduler') | string | lower == 'disable' %}
    {{ return('manual') }}
  {% endif %}
  {% set lag = freshet.option('target_lag', 'refresh_interval') %}
  {{ return(default if lag is none else lag | string | trim | lower) }}
{% endmacro %}


{% macro refresh_mode() %}
  {% set mode = (freshet.option('refresh_mode') or 'auto') | string | trim | lower %}
  {{ return('auto' if mode == 'adaptive' else mode) }}
{% endmacro %}


{# The table that `backfill_from` names. A name without a schema is looked for in the model's schema. #}
{% macro archive() %}
  {% set name = (freshet.option('backfill_from') or '') | string | trim %}
  {% if not name %}{{ return(none) }}{% endif %}
  {{ return(name if '.' in name else adapter.quote(this.schema) ~ '.' ~ name) }}
{% endmacro %}


{# The columns whose change starts a version, or none for all. #}
{% macro checked_columns() %}
  {% set columns = freshet.option('track_columns', 'check_cols') %}
  {{ return(none if columns == 'all' else freshet.as_list(columns)) }}
{% endmacro %}


{# The names that `snapshot_meta_column_names` gives. dbt writes them into SQL as they are. #}
{% macro snapshot_column_names() %}
  {% set names = {} %}
  {% for default, name in (freshet.option('snapshot_meta_column_names') or {}).items() if name %}
    {% do names.update({default: freshet.folded(name)}) %}
  {% endfor %}
  {{ return(names) }}
{% endmacro %}


{# The arguments that histories and dimensions share, under their own names or those of dbt's snapshots. #}
{% macro version_arguments() %}
  {% set ours = {'dbt_valid_from': 'valid_from', 'dbt_valid_to': 'valid_to', 'dbt_scd_id': 'version_sk'} %}
  {% set names = {} %}
  {% for default, name in freshet.snapshot_column_names().items() %}
    {% do names.update({ours.get(default, default): name}) %}
  {% endfor %}
  {{ return({
      'key': freshet.as_list(freshet.option('key', 'unique_key')),
      'track_columns': freshet.checked_columns(),
      'valid_to_current': freshet.option('valid_to_current', 'dbt_valid_to_current'),
      'column_names': freshet.option('column_names') or names or none,
      'target_lag': freshet.target_lag(),
  }) }}
{% endmacro %}


{% macro require_options(arguments, configs) %}
  {% for argument, name in configs.items() if not arguments[argument] %}
    {% do exceptions.raise_compiler_error("A " ~ config.get('materialized') ~ " model needs the config `" ~ name ~ "`.") %}
  {% endfor %}
{% endmacro %}
