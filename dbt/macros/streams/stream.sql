{# Stands in FROM for the changes to `source` that the model has not consumed. #}
{% macro stream(source, name=none, mode='standard', key=none, show_initial_rows=false) %}
  {% if not execute %}
    {% do freshet.note_call(name, show_initial_rows) %}
    {{ return(source) }}
  {% elif source is string or source.render is not defined %}
    {% do exceptions.raise_compiler_error("freshet.stream() takes a ref() or a source(), and was given: " ~ source) %}
  {% elif model.resource_type == 'unit_test' %}
    {{ return(freshet.stand_in(source, 'fixture', has_rows=true)) }}
  {% elif config.get('materialized') in freshet.materializations() %}
    {% do exceptions.raise_compiler_error(
        "A " ~ config.get('materialized') ~ " model cannot read a stream. Select from the table, whose changes it follows itself.") %}
  {% elif source.is_cte %}
    {% do exceptions.raise_compiler_error(
        "freshet.stream() cannot follow an ephemeral model. Materialize it as a table or a dynamic_table.") %}
  {% endif %}

  {% set stream = freshet.stream_relation(name, model) %}
  {% set arguments = {'mode': mode | string | trim | lower, 'key': freshet.as_list(key), 'show_initial_rows': show_initial_rows} %}
  {% if flags.INTROSPECT == false %}{{ return(stream.render()) }}{% endif %}
  {% do freshet.require_extension() %}
  {% if freshet.is_running() %}
    {% do freshet.refuse_loss(model, stream, freshet.can_restart(arguments)) %}
  {% endif %}

  {% if freshet.is_trial() %}
    {{ return(freshet.stand_in(source, stream.identifier, has_rows=false)) }}
  {% elif flags.WHICH in ['run', 'build', 'snapshot'] and model.resource_type in ['model', 'snapshot'] %}
    {% if arguments.mode == 'append_only' %}{% do freshet.refuse_seed(source) %}{% endif %}
    {% do freshet.ensure_stream(stream, source, arguments) %}
  {% elif freshet.describe(stream) %}
    {# The existing stream is read as it stands. #}
  {% elif flags.WHICH == 'run-operation' or freshet.is_running() and model.resource_type == 'operation' %}
    {% do exceptions.raise_compiler_error(
        "The stream " ~ stream ~ " does not exist, and only a model creates one. Run this first: select "
        ~ freshet.call_sql('create_stream', stream, dict(arguments, source=source.render()))) %}
  {% else %}
    {{ return(freshet.stand_in(source, stream.identifier, has_rows=show_initial_rows)) }}
  {% endif %}
  {{ return(stream.render()) }}
{% endmacro %}


{# `node` is a macro in `dbt run-operation`, and then has no schema or alias. #}
{% macro stream_relation(name, node) %}
  {% set home = [node.get('database', database), node.get('schema', schema)] %}
  {% if name is none %}
    {# PostgreSQL cuts a name at 63 bytes, which could give two models one stream. #}
    {% set alias = node.get('alias', node.name) %}
    {% set stem = alias if freshet.cut(alias, 56) == alias else freshet.cut(alias, 47) ~ '_' ~ local_md5(alias)[:8] %}
    {{ return(api.Relation.create(home[0], home[1], stem ~ '_stream')) }}
  {% endif %}
  {{ return(api.Relation.create(home[0], *([home[1]] + name.split('.', 1))[-2:])) }}
{% endmacro %}


{% macro refuse_seed(source) %}
  {% for parent in freshet.inputs_of(model) if parent.resource_type == 'seed' and freshet.path_of(parent) == freshet.path_of(source) %}
    {% do exceptions.raise_compiler_error(
        "An append_only stream would repeat every row of the seed " ~ parent.name ~ ", because dbt inserts them all at each "
        ~ "load. Use the mode standard.") %}
  {% endfor %}
{% endmacro %}


{# The models that write the rows of a stream that this one names. #}
{% macro models_writing_stream() %}
  {% if not freshet.is_passing(model) %}{{ return([model]) }}{% endif %}
  {% set readers = freshet.nodes_downstream([model.unique_id], through=['view', 'ephemeral']) %}
  {{ return(readers | selectattr('config.materialized', 'in', ['table', 'incremental', 'snapshot']) | list) }}
{% endmacro %}


{% macro ensure_stream(stream, source, arguments) %}
  {% set query %}
    select source::text, source = {{ freshet.regclass(source) }} as has_source, stale, last_consumed_at is not null as is_used,
           mode = {{ freshet.literal(arguments.mode) }}
               and coalesce(key = {{ freshet.literal(arguments.key) }}, {{ arguments.key is none }}) as has_options
    from freshet.streams where name = {{ freshet.regclass(stream) }}
  {% endset %}
  {% set found = freshet.first_row(query) %}
  {% set create = dict(arguments, source=source.render()) %}
  {# Hooks are rendered after the model's SQL, in its transaction, and may come after it has read the stream. #}
  {% set is_hook = model.get('compiled') %}
  {% set is_rebuild = model.config.materialized == 'incremental' and not is_incremental() %}
  {# A model may name one stream twice. #}
  {% set seen = context.setdefault('freshet_streams', []) %}
  {% set restarts = found and is_rebuild and arguments.show_initial_rows and not is_hook and stream.render() not in seen %}
  {% do seen.append(stream.render()) %}

  {% if found and not freshet.is_passing(model) %}{% do freshet.claim_stream(stream) %}{% endif %}
  {% if restarts %}
    {% set message = "The stream " ~ stream ~ " starts again from the rows of " ~ source.render() ~ ", because "
        ~ model.name ~ " is being rebuilt. Earlier changes are not kept." %}
    {# A first run that failed leaves an unused stream, which must not stop the next under --warn-error. #}
    {% do exceptions.warn(message) if found.is_used or found.stale or not found.has_source else log(message, info=true) %}
    {# A model that was a view until now still depends on the stream. #}
    {% do freshet.drop_own_view() %}
    {% do run_query('drop view ' ~ stream ~ '; select ' ~ freshet.call_sql('create_stream', stream, create)) %}
    {% do freshet.assign_stream({'name': stream.render()}, model) %}
  {% elif not found %}
    {% set consumers = freshet.models_writing_stream() %}
    {% do freshet.refuse_late_start(stream, create, consumers) %}
    {% do freshet.ensure_schema(stream) %}
    {% do run_query('select ' ~ freshet.call_sql('create_stream', stream, create)) %}
    {% if consumers %}{% do freshet.assign_stream({'name': stream.render()}, consumers[0]) %}{% endif %}
    {% do freshet.mark(stream, is_stream=true) %}
    {# The source's writers wait until this commits. A restart of another stream must commit with the model. #}
    {% if not (is_hook or target.get('autocommit') or context.get('freshet_restarted')) %}{% do run_query('commit; begin') %}{% endif %}
  {% elif found.stale %}
    {# Replacing it would skip what it has missed. Reading it raises the error that says what that is. #}
    {% if model.config.materialized == 'view' and not is_hook %}
      {# The stream recovers if only the model's old view keeps one of its columns from widening. #}
      {% do freshet.drop_own_view() %}
    {% elif model.config.materialized == 'incremental' and not is_hook %}
      {% do exceptions.warn("The stream " ~ stream ~ " is stale. To build " ~ model.name ~ " again from the rows of "
          ~ source.render() ~ ", give the stream show_initial_rows=true and drop the table " ~ this.render()
          ~ ". To keep the table and skip what was missed, run: select "
          ~ freshet.call_sql('create_stream', stream, dict(create, show_initial_rows=none, or_replace=true))) %}
    {% endif %}
  {% elif not found.has_source %}
    {% do exceptions.raise_compiler_error(
        "The stream " ~ stream ~ " follows " ~ found.source ~ ", not " ~ source.render() ~ ". Give each stream of a "
        ~ "model its own `name`, or drop this one if its changes are no longer needed.") %}
  {% elif not found.has_options %}
    {% do run_query('select ' ~ freshet.call_sql('create_stream', stream, dict(create, or_replace=true))) %}
  {% endif %}
  {% if found %}{% do freshet.mark(stream, is_stream=true) %}{% endif %}
  {% if restarts %}{% do context.update({'freshet_restarted': true}) %}{% endif %}
{% endmacro %}


{% macro drop_own_view() %}
  {% set old = load_relation(this) %}
  {% if old and old.is_view %}{% do adapter.drop_relation(old) %}{% endif %}
{% endmacro %}


{# dbt makes no schema for an ephemeral model, or for a stream's `name`. Another thread may be making the same one. #}
{% macro ensure_schema(relation) %}
  {% set name = relation.include(database=false, identifier=false).render() %}
  {% set block %}
    begin
      if to_regnamespace({{ freshet.literal(name) }}) is null then create schema {{ name }}; end if;
    exception when duplicate_schema or unique_violation then null;
    end
  {% endset %}
  {% do run_query('do ' ~ freshet.literal(block)) %}
{% endmacro %}


{# A stream's columns without a stream. It is a join, because that may have an alias or none, as a table may. #}
{% macro stand_in(source, alias, has_rows) -%}
  ((select rows.*, 'INSERT'::text as "metadata$action", false as "metadata$isupdate",
           'INSERT'::text as "metadata$change_type", md5(row(rows.*)::text) as "metadata$row_id",
           now() as "metadata$commit_timestamp", 0::bigint as "metadata$commit_version",
           row_number() over () as "metadata$sequence"
    from {{ source.render() }} as rows{{ '' if has_rows else ' limit 0' }}) as {{ adapter.quote(alias) }}
   cross join (select) as {{ adapter.quote('_' ~ alias) }})
{%- endmacro %}
