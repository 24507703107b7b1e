{# For `dbt run-operation`. Lists what this project and target have built for models that are gone, and may remove it. #}
{% macro orphans(remove=false, names=undefined, schemas=undefined) %}
  {% if not freshet.may_operate() %}{{ return('') }}{% endif %}
  {% if remove is not boolean %}
    {% do exceptions.raise_compiler_error("`remove` is true or false, without quotes, and was given: " ~ tojson(remove)) %}
  {% endif %}
  {% set names, schemas = freshet.list_argument('names', names), freshet.list_argument('schemas', schemas) %}
  {% do freshet.require_extension() %}
  {% set objects = freshet.objects_without_model() %}
  {% set orphans = freshet.decide_fates(freshet.orphans_among(objects), names, schemas) %}
  {% do freshet.check_names(orphans, names) %}

  {% for orphan in orphans if not names or orphan.name in names %}
    {% if remove %}{% do freshet.carry_out(orphan) %}{% endif %}
    {% do log(freshet.fate_line(orphan, remove), info=true) %}
  {% else %}
    {% do log("The target " ~ target.name ~ " has no orphans.", info=true) %}
  {% endfor %}
  {% if not names %}{% do freshet.list_unmarked(objects) %}{% endif %}
  {% if orphans and not remove %}{% do log("Nothing was changed. To do the above, pass `remove: true`.", info=true) %}{% endif %}
  {{ return('') }}
{% endmacro %}


{# An empty list is refused: a script that has found nothing to drop must not drop everything. #}
{% macro list_argument(argument, value) %}
  {% if value is undefined %}{{ return([]) }}{% endif %}
  {% set items = freshet.as_list(value) %}
  {% if not value or items is not sequence or items is mapping or items | reject('string') | list %}
    {% do exceptions.raise_compiler_error("`" ~ argument ~ "` takes one name or more, and was given: " ~ tojson(value)) %}
  {% endif %}
  {{ return(items) }}
{% endmacro %}


{# Nothing is dropped unless all that is named can be. #}
{% macro check_names(orphans, names) %}
  {% for name in names %}
    {% set orphan = orphans | selectattr('name', 'eq', name) | first %}
    {% if not orphan %}
      {% do exceptions.raise_compiler_error(
          name ~ " is not an orphan of this project and target. Give each name as `dbt run-operation orphans` lists it.") %}
    {% elif orphan.fate != 'drop' %}
      {% do exceptions.raise_compiler_error(name ~ " cannot be dropped: " ~ orphan.why ~ ".") %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{# Each is a transaction of its own. Without CASCADE, a drop fails if the object has gained a reader since the list. #}
{% macro carry_out(orphan) %}
  {% if orphan.fate == 'drop' %}
    {% do run_query(freshet.drop_sql(orphan)) %}
  {% elif orphan.fate == 'stop' and freshet.is_scheduled(orphan) %}
    {% do freshet.hold(orphan.name) %}
  {% endif %}
{% endmacro %}


{% macro drop_sql(object) %}
  {{ return('drop ' ~ ('view ' if object.kind in ['stream', 'live view'] else 'table ') ~ object.name) }}
{% endmacro %}


{% macro fate_line(orphan, is_done) %}
  {% if orphan.fate == 'drop' %}
    {% set verb = 'Dropped' if is_done else 'Would drop' %}
  {% elif orphan.fate == 'stop' and freshet.is_scheduled(orphan) %}
    {% set verb = 'Suspended' if is_done else 'Would suspend' %}
  {% else %}
    {% set verb = 'Kept' if is_done else 'Would keep' %}
  {% endif %}
  {% set model_name = orphan.mark.model.split('.', 2)[2] %}
  {{ return(verb ~ ' ' ~ orphan.name ~ ', a ' ~ orphan.kind ~ ' of the model ' ~ model_name
      ~ (': ' ~ orphan.why if orphan.why else '') ~ '.') }}
{% endmacro %}


{# Only their owner can tell whether these were made by hand, or by a version of the package that left no mark. #}
{% macro list_unmarked(objects) %}
  {% set schemas, sources = freshet.project_schemas(), [] %}
  {% for source in graph.sources.values() %}{% do sources.append(freshet.path_of(source)) %}{% endfor %}
  {% for object in objects if not object.mark and object.schema | lower in schemas and object.path not in sources %}
    {% do log("Ignored " ~ object.name ~ ", a " ~ object.kind ~ " with no model and no mark of dbt. If it is left over"
        ~ (", and you need none of its rows" if freshet.past_in(object) else "") ~ ", run: " ~ freshet.drop_sql(object), info=true) %}
  {% endfor %}
{% endmacro %}
