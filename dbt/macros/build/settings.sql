{#
  A snapshot or a history keeps the settings under which its old versions were written, so a header cannot change them.
  A constraint marks a table whose model has set any, which tells a header that is gone from a server's new default.
#}
{% macro check_settings(relation, kind) %}
  {% set query %}
    select s.name, kept, current_setting(s.name) as wanted, s.source = 'session' as is_set,
           exists (select from pg_constraint where conrelid = t.name and conname = 'has_settings_of_dbt') as is_marked
    from freshet.dynamic_tables t cross join unnest(t.settings) as pinned
    join pg_settings s on s.name = split_part(pinned, '=', 1)
    cross join substr(pinned, length(s.name) + 2) as kept
    where t.name = {{ freshet.regclass(relation) }} and s.name not in (
        'search_path', 'standard_conforming_strings', 'row_security', 'transform_null_equals', 'quote_all_identifiers')
  {% endset %}
  {% set settings = freshet.all_rows(query) %}
  {% for setting in settings if setting.kept != setting.wanted and (setting.is_set or setting.is_marked) %}
    {% do exceptions.raise_compiler_error(
        "The versions in the " ~ kind ~ " " ~ relation ~ " were written with " ~ setting.name ~ " = " ~ setting.kept
        ~ ", and its model now has " ~ setting.wanted ~ ". Set the old value in `sql_header`, or give the model another name.") %}
  {% endfor %}
  {% if settings | selectattr('is_set') | rejectattr('is_marked') | list %}
    {% do run_query('alter table ' ~ relation ~ ' add constraint has_settings_of_dbt check (true) not valid') %}
  {% endif %}
{% endmacro %}
