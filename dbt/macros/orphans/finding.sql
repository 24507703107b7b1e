{# The objects that no node of the project builds. They may be anybody's. #}
{% macro objects_without_model() %}
  {% set objects, relations, streams = freshet.own_objects(), {}, {} %}
  {% if not objects %}{{ return([]) }}{% endif %}
  {% for node in graph.nodes.values() %}
    {% if node.relation_name %}{% do relations.update({freshet.stored_name(node.relation_name): true}) %}{% endif %}
    {% for path in freshet.streams_named(node) %}{% do streams.update({path: true}) %}{% endfor %}
  {% endfor %}
  {% set found = [] %}
  {% for object in objects if (object.schema, object.identifier) not in relations %}
    {% set may_be_named = object.path in streams or object.mark and object.mark.is_hidden and object.mark.model in graph.nodes %}
    {% if not (object.kind == 'stream' and may_be_named) %}{% do found.append(object) %}{% endif %}
  {% endfor %}
  {{ return(found) }}
{% endmacro %}


{# Those of the objects that this project and target have built. #}
{% macro orphans_among(objects) %}
  {% set found = [] %}
  {% for object in objects if object.mark and freshet.builder() in object.mark.builders %}{% do found.append(object) %}{% endfor %}
  {{ return(found) }}
{% endmacro %}


{# The schema and the name that PostgreSQL reads in a relation's SQL. #}
{% macro stored_name(relation_name) %}
  {% set parts = modules.re.findall('"(?:[^"]|"")+"|[^."]+', relation_name) %}
  {{ return((freshet.cut(freshet.folded(parts[-2]), 63), freshet.cut(freshet.folded(parts[-1]), 63))) }}
{% endmacro %}
