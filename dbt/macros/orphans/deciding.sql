{#
  Returns the orphans, each before those that it reads, with a `fate` and `why`:

  drop   it goes
  stop   it keeps its rows, and is no longer refreshed on a schedule
  leave  it is not touched
#}
{% macro decide_fates(orphans, names=[], schemas=[]) %}
  {% set users, fates, decided = freshet.users_of(orphans), {}, [] %}
  {% set mentions = freshet.mentions_of(orphans) %}
  {% set known_schemas = freshet.project_schemas() + schemas | map('lower') | list %}
  {% for orphan in freshet.readers_first(orphans, users) %}
    {% set staying = [] %}
    {% for user in users[orphan.name] if fates.get(user) != 'drop' %}{% do staying.append(user) %}{% endfor %}
    {% set active = [] %}
    {% for user in staying if fates.get(user) != 'stop' %}{% do active.append(user) %}{% endfor %}
    {% set is_named = orphan.name in names %}
    {% set other = orphan.mark.builders | reject('eq', freshet.builder()) | first %}
    {% set places = mentions[orphan.name] | join(', ') %}
    {% set doubt = none if is_named else freshet.doubt_about(orphan, places, known_schemas) %}
    {% set past = none if is_named else freshet.past_in(orphan) %}

    {% if other %}
      {% set fate, why = 'leave', 'the project ' ~ other.project ~ ' has built it too, with the target ' ~ other.target
          ~ ' and the schema ' ~ other.schema %}
    {% elif active %}
      {% set fate, why = 'leave', 'it is used by ' ~ active | join(', ') %}
    {% elif doubt or names and not is_named %}
      {% set fate, why = 'leave', doubt or 'it is not in `names`' %}
    {% elif staying %}
      {% set fate, why = 'stop', 'it is used by ' ~ staying | join(', ') %}
    {% elif past %}
      {% set fate, why = 'stop', past ~ '. To drop it, give it in `names`' %}
    {% else %}
      {% set fate, why = 'drop', 'you have named it, although its name appears in ' ~ places if places else none %}
    {% endif %}
    {% do fates.update({orphan.name: fate}) %}
    {% do decided.append(dict(orphan, fate=fate, why=why)) %}
  {% endfor %}
  {{ return(decided) }}
{% endmacro %}


{# Why somebody may still want the object, or none. #}
{% macro doubt_about(orphan, places, known_schemas) %}
  {% if places %}
    {{ return('its name appears in ' ~ places ~ '. If nothing there reads it, give it in `names` to drop it') }}
  {% elif orphan.fingerprint != orphan.mark.fingerprint %}
    {{ return('its name or its query has changed since dbt built it. To drop it, give it in `names`') }}
  {% elif orphan.schema | lower not in known_schemas %}
    {{ return('this run of the project builds nothing in its schema, but a run with other variables may. '
        ~ 'If none does, give the schema in `schemas`') }}
  {% endif %}
  {{ return(none) }}
{% endmacro %}


{# What would be lost with the object, or none. A stream without changes may get one at any moment. #}
{% macro past_in(orphan) %}
  {% if orphan.kind == 'stream' %}
    {{ return('it collects changes that nothing has consumed') }}
  {% elif orphan.kind == 'history' %}
    {{ return("its versions cannot be computed again, and its source's changes are still kept for it") }}
  {% elif orphan.kind in ['snapshot', 'dimension'] or orphan.has_immutable_rows or orphan.state == 'broken' %}
    {{ return('its rows cannot be computed again') }}
  {% endif %}
  {{ return(none) }}
{% endmacro %}


{# Broken tables may read each other in a circle. Those come last, and each then has a user that stays. #}
{% macro readers_first(orphans, users) %}
  {% set waiting, sources, order = {}, {}, [] %}
  {% for orphan in orphans %}
    {% set readers = users[orphan.name] | select('in', users) | list %}
    {% for reader in readers %}{% do sources.setdefault(reader, []).append(orphan) %}{% endfor %}
    {% do waiting.update({orphan.name: readers | length}) %}
    {% if not readers %}{% do order.append(orphan) %}{% endif %}
  {% endfor %}
  {% for reader in order %}
    {% for source in sources.get(reader.name, []) %}
      {% do waiting.update({source.name: waiting[source.name] - 1}) %}
      {% if waiting[source.name] == 0 %}{% do order.append(source) %}{% endif %}
    {% endfor %}
  {% endfor %}
  {% for orphan in orphans if waiting[orphan.name] %}{% do order.append(orphan) %}{% endfor %}
  {{ return(order) }}
{% endmacro %}


{% macro is_scheduled(object) %}
  {{ return(object.kind not in ['stream', 'live view'] and object.state != 'suspended' and object.target_lag != 'manual') }}
{% endmacro %}
