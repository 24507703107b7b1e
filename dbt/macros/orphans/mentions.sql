{#
  By the name of each orphan, the texts that have its name as a whole word. The catalog does not know what these read.
  Nothing is parsed, so a column or a comment counts too: that errs on the side of keeping a table.
#}
{% macro mentions_of(orphans) %}
  {% set texts, mentions = [], {} %}
  {% for place, text in freshet.texts_of_project() + freshet.texts_in_database() %}
    {% do texts.append((place, freshet.words_of(text))) %}
  {% endfor %}
  {% for orphan in orphans %}
    {% set name, places = freshet.words_of(orphan.identifier), [] %}
    {% for place, words in texts if name in words %}{% do places.append(place) %}{% endfor %}
    {% do mentions.update({orphan.name: places | unique | sort}) %}
  {% endfor %}
  {{ return(mentions) }}
{% endmacro %}


{# In lower case, with one space before and after each word. An escape such as \n parts words too. #}
{% macro words_of(text) %}
  {{ return(modules.re.sub('(?:\\\\[nrt]|\\W)+', ' ', ' ' ~ text ~ ' ') | lower) }}
{% endmacro %}


{# Pairs of a place and its text, for the project and its packages. `graph` has neither macros nor variables. #}
{% macro texts_of_project() %}
  {% set texts = [] %}
  {% for node in graph.nodes.values() | list + graph.get('functions', {}).values() | list if node.package_name != 'freshet' %}
    {% set parts = [node.raw_code, node.get('test_metadata')] + node.config.values() | select | list %}
    {% do texts.append(('the ' ~ node.resource_type ~ ' ' ~ node.name, freshet.text_in(parts))) %}
  {% endfor %}
  {% set variables = adapter.config.cli_vars.items() | list %}
  {% for package, project in adapter.config.load_dependencies().items() if package not in ['dbt', 'dbt_postgres', 'freshet'] %}
    {% do variables.extend(project.vars.to_dict().items()) %}
    {% for name, callable in (context[package].items() if context.get(package) is mapping else []) %}
      {% do texts.append(('the macro ' ~ package ~ '.' ~ name, freshet.text_in(callable.macro.macro_sql))) %}
    {% endfor %}
  {% endfor %}
  {% for name, value in variables %}{% do texts.append(('the variable ' ~ name, freshet.text_in(value))) %}{% endfor %}
  {{ return(texts) }}
{% endmacro %}


{# The strings in a value, at any depth. A `ref` is left out: it leads to what the project builds now, never to an orphan. #}
{% macro text_in(value) %}
  {% set queue = [value] %}
  {% for part in queue if part is iterable and part is not string %}
    {% do queue.extend(part.items() if part is mapping else part) %}
  {% endfor %}
  {{ return(modules.re.sub('\\bref\\(\\s*[\'"][\\w\\s\'",=]*\\)', ' ', queue | select('string') | join(' '))) }}
{% endmacro %}


{% macro texts_in_database() %}
  {% set query %}
    select 'the task ' || name as place, concat_ws(' ', sql, condition) as text from freshet.tasks
    union all
    select 'the function ' || p.oid::regprocedure, prosrc from pg_proc p join pg_language l on l.oid = prolang
    where lanname not in ('c', 'internal') and pronamespace not in ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
      and not exists (select from pg_depend where classid = 'pg_proc'::regclass and objid = p.oid and deptype = 'e')
  {% endset %}
  {% set texts = [] %}
  {% for row in freshet.all_rows(query) %}{% do texts.append((row.place, row.text)) %}{% endfor %}
  {{ return(texts) }}
{% endmacro %}
