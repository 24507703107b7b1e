{# The package's on-run-end hook. It names the orphans that nothing uses, and that are still refreshed or collect changes. #}
{% macro after_run() %}
  {% if not (execute and flags.WHICH in ['run', 'build'] and freshet.has_extension()) %}{{ return('') }}{% endif %}
  {% set orphans, names = freshet.orphans_among(freshet.objects_without_model()), [] %}
  {% for orphan in (freshet.decide_fates(orphans) if orphans else []) %}
    {% if orphan.fate == 'drop' or orphan.fate == 'stop' and (orphan.kind == 'stream' or freshet.is_scheduled(orphan)) %}
      {% do names.append(orphan.name) %}
    {% endif %}
  {% endfor %}
  {% if names %}
    {% set more = ' and ' ~ (names | length - 5) ~ ' more' if names | length > 5 else '' %}
    {% do freshet.advise("freshet still maintains objects whose models are gone: " ~ (names | sort)[:5] | join(', ') ~ more
        ~ ". See `dbt run-operation orphans`.") %}
  {% endif %}
  {{ return('') }}
{% endmacro %}
