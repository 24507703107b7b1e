{#
  Snowflake's statements in hooks. dbt lets no package replace `run_hooks` or `run_query`. But it looks their names up anew
  at each call, so a materialization can replace them for its own node before its first hook.
#}

{% macro translate_hooks() %}
  {% if freshet.is_running() and 'freshet_plain_render' not in context %}
    {% do context.update({'freshet_plain_render': render, 'render': freshet.render_hook}) %}
  {% endif %}
{% endmacro %}


{# `run_hooks` renders each hook just before it runs it. #}
{% macro render_hook(text) %}
  {% if text not in (pre_hooks + post_hooks) | map(attribute='sql') | list %}{{ return(freshet_plain_render(text)) }}{% endif %}
  {% set plain_run_query = context['run_query'] %}
  {% do context.update({'run_query': freshet.run_snowflake_query}) %}
  {% set statement = freshet_plain_render(text) | trim %}
  {% do context.update({'run_query': plain_run_query}) %}
  {{ return(freshet.plain_statement(statement)) }}
{% endmacro %}


{# dbt's `run_query`, for Snowflake's statements too. #}
{% macro run_snowflake_query(sql) %}
  {% if not execute %}{{ return(none) }}{% endif %}
  {% if not freshet.starts_with(sql, 'show|desc|describe') or not freshet.is_only_snowflakes(sql) %}
    {{ return(dbt.run_query(freshet.plain_statement(sql))) }}
  {% endif %}
  {% set rows = [] %}
  {% for (row,) in dbt.run_query('select shown::text from ' ~ freshet.call_of_run(sql) ~ ' shown') %}
    {% do rows.append(fromjson(row)) %}
  {% endfor %}
  {% set columns = [] %}
  {% for key in (rows[0] if rows else []) %}{% do columns.append(adapter.quote(key) ~ ' text') %}{% endfor %}
  {{ return(dbt.run_query('select * from jsonb_to_recordset(' ~ freshet.literal(tojson(rows)) ~ ') as shown ('
      ~ (columns | join(', ') or 'name text') ~ ')')) }}
{% endmacro %}


{# A write is translated. Any other statement of PostgreSQL's stays as it is, so a `grant` still takes effect. #}
{% macro plain_statement(sql) %}
  {% if freshet.starts_with(sql, 'alter session') %}
    {% set script = sql ~ "\n; select current_setting('TimeZone') as zone" %}
    {{ return("select set_config('TimeZone', shown ->> 'zone', false) from " ~ freshet.call_of_run(script) ~ ' shown') }}
  {% elif freshet.is_only_snowflakes(sql) %}
    {{ return('select ' ~ freshet.call_of_run(sql)) }}
  {% elif freshet.starts_with(sql, 'insert|update|delete|merge') %}
    {{ return(freshet.plain_if_running(sql)) }}
  {% endif %}
  {{ return(sql) }}
{% endmacro %}


{% macro call_of_run(script) %}
  {{ return('freshet.run(' ~ freshet.literal(freshet.with_capitals_kept(script)) ~ ')') }}
{% endmacro %}


{% macro is_only_snowflakes(sql) %}
  {% set starts = [
      '(?:create (?:or (?:replace|alter) )?(?:transient )?|alter |drop |desc |describe |execute )'
      ~ '(?:stream|task|pipe|stage|file format|dynamic table|warehouse|table stream (?!add |rename |cascade|as )(?=[\\w"]))',
      'create or replace (?:sequence|(?:transient |temporary )?table)',
      'create sequence [^;]*(?:=\\s*-?\\d+|\\b(?:no)?order)',
      'show (?:terse )?(?:streams|table streams|tasks|pipes|dynamic tables|tables|views|sequences|schemas)',
      'use (?:warehouse|role)',
      '(?:create (?:or (?:replace|alter) )?|alter |drop )(?:masking|row access) policy',
      'insert (?:overwrite|all|first)',
  ] %}
  {{ return(freshet.starts_with(sql, starts | join('|'))) }}
{% endmacro %}


{# Whether the first words after any comments match the pattern, in which a space stands for any. #}
{% macro starts_with(sql, pattern) %}
  {% set comments = '(?:\\s|(?:--|//)[^\\n]*\\n|/\\*(?:(?!\\*/).)*\\*/)*' %}
  {% set words = '(?:' ~ pattern.replace(' ', '\\s+') ~ ')(?:\\b|(?="))' %}
  {{ return(modules.re.match('(?is)' ~ comments ~ words, sql | string) is not none) }}
{% endmacro %}
