{# A Jinja value as a SQL constant. A list is a text[], and a mapping is JSON. #}
{% macro literal(value) %}
  {% if value is none %}
    {{ return('null') }}
  {% elif value is boolean or value is number %}
    {{ return(value | string | lower) }}
  {% elif value is mapping %}
    {{ return(freshet.literal(tojson(value))) }}
  {% elif value is not string %}
    {% set items = [] %}
    {% for item in value %}{% do items.append(freshet.literal(item | string)) %}{% endfor %}
    {{ return('array[' ~ items | join(', ') ~ ']::text[]') }}
  {% elif "'" in value or '\\' in value %}
    {# No text holds its own hash, so nothing in it can end the quotes. #}
    {% set quote = '$q' ~ local_md5(value)[:12] ~ '$' %}
    {{ return(quote ~ value ~ quote) }}
  {% endif %}
  {{ return("'" ~ value ~ "'") }}
{% endmacro %}


{% macro regclass(relation) %}
  {{ return('to_regclass(' ~ freshet.literal(relation.render()) ~ ')') }}
{% endmacro %}


{# A call of one of the extension's functions on a relation. An argument that is none keeps its default. #}
{% macro call_sql(function, relation, arguments={}) %}
  {% set parts = [freshet.literal(relation.include(database=false).render())] %}
  {% for name, value in arguments.items() if value is not none %}
    {% do parts.append(name ~ ' => ' ~ freshet.literal(value)) %}
  {% endfor %}
  {{ return('freshet.' ~ function ~ '(' ~ parts | join(',\n    ') ~ ')') }}
{% endmacro %}


{# Waits for the relation's lock in such a way that no query queues behind the wait. #}
{% macro lock_out_readers(relation) %}
  {% do run_query('select freshet.lock_out_readers(' ~ freshet.regclass(relation) ~ ')') %}
{% endmacro %}


{% macro run_without_readers(relation, statements) %}
  {% if statements %}{% do freshet.lock_out_readers(relation) %}{% endif %}
  {% for statement in statements %}{% do run_query(statement) %}{% endfor %}
{% endmacro %}


{% macro cut(name, bytes) %}
  {{ return(name.encode()[:bytes].decode(errors='ignore')) }}
{% endmacro %}


{# The name that PostgreSQL reads in an identifier. It folds only the ASCII letters of one that has no quotes. #}
{% macro folded(identifier) %}
  {% set is_quoted = identifier.startswith('"') and identifier.endswith('"') %}
  {{ return(identifier[1:-1].replace('""', '"') if is_quoted else identifier.encode().lower().decode()) }}
{% endmacro %}


{% macro first_row(query) %}
  {% set rows = run_query(query).rows %}
  {{ return(rows[0].dict() if rows | length else none) }}
{% endmacro %}


{% macro all_rows(query) %}
  {% set rows = [] %}
  {% for row in run_query(query) %}{% do rows.append(row.dict()) %}{% endfor %}
  {{ return(rows) }}
{% endmacro %}


{# Matches a relation's name, with or without its schema, database and quotes. #}
{% macro name_pattern() %}
  {% set part = '(?:"(?:[^"]|"")+"|[\\w$]+)' %}
  {{ return(part ~ '(?:\\.' ~ part ~ '){0,2}') }}
{% endmacro %}


{# The model's SQL without the subqueries that --empty and --sample put around a ref or a source. #}
{% macro model_sql() %}
  {% set start = '\\(select \\* from (' ~ freshet.name_pattern() ~ ') where ' %}
  {% set limited = start ~ 'false limit 0\\) _dbt_limit_subq_[\\w$]*' %}
  {% set sampled = start ~ "(.+?) >= '[^']+' and \\2 < '[^']+'\\) _dbt_et_filter_subq_[\\w$]*" %}
  {% set query = modules.re.sub(limited, '\\1', sql) if flags.EMPTY else sql %}
  {{ return(modules.re.sub(sampled, '\\1', query) if invocation_args_dict.get('sample') else query) }}
{% endmacro %}


{# The name of the relation in a model that must be `select * from` one. #}
{% macro only_relation() %}
  {% set gap = '(?:\\s|--[^\\n]*(?:\\n|$)|/\\*(?:(?!\\*/).)*\\*/)*' %}
  {% set pattern = ['(?is)', 'select', '\\*', 'from', '(' ~ freshet.name_pattern() ~ ')', ';?', ''] | join(gap) %}
  {% set match = modules.re.fullmatch(pattern, freshet.model_sql()) %}
  {% if not match %}
    {% do exceptions.raise_compiler_error(
        "A " ~ config.get('materialized') ~ " model must be `select * from` one ref or source that is not ephemeral. "
        ~ "Put any other SQL in a dynamic_table model, and select from that.") %}
  {% endif %}
  {{ return(match.group(1)) }}
{% endmacro %}
