{# A stream has one consumer: in the project, and among all the targets and projects that use the database. #}

{% macro check_stream_readers(run) %}
  {% set consumers = {} %}
  {% for node in run.nodes if run.reads[node.unique_id].planned or run.reads[node.unique_id].present %}
    {% set reads = run.reads[node.unique_id] %}
    {% for stream in ((reads.planned + reads.present) | unique if freshet.is_consumer(run, node) else []) %}
      {% do consumers.setdefault(stream, []).append(node) %}
    {% endfor %}
  {% endfor %}

  {% for node in run.selected.values() %}
    {% set reads = run.reads[node.unique_id] %}
    {% if node.config.materialized == 'incremental' %}{% do freshet.check_start(run, node) %}{% endif %}
    {% if reads.planned or reads.present %}{% do freshet.check_reader(run, node) %}{% endif %}
  {% endfor %}

  {% for stream, nodes in consumers.items() %}
    {% set running = nodes | selectattr('unique_id', 'in', run.selected) | list %}
    {% if running and nodes | length > 1 %}
      {% do freshet.refuse(run,
          "Each change of the stream " ~ stream ~ " would go to only one of " ~ nodes | map(attribute='name') | sort | join(', ')
          ~ ". Give each of them a stream of its own.") %}
    {% elif running and stream in run.streams and freshet.consumes_now(run, running[0], stream) %}
      {% set message = freshet.other_consumer(run.streams[stream], running[0]) %}
      {% if message %}{% do freshet.refuse(run, message) %}{% endif %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{# freshet.stream() makes these checks for the model that calls it. #}
{% macro check_reader(run, node) %}
  {% set reads, is_consumer = run.reads[node.unique_id], freshet.is_consumer(run, node) %}
  {% if is_consumer and reads.foreign and not flags.EMPTY %}
    {% do freshet.refuse(run,
        node.name ~ " would take the changes of the stream " ~ reads.foreign[0] ~ " from another target, through a view that "
        ~ "is deferred or cloned. Select the views between them too, as in `--select +" ~ node.name ~ "`.") %}
  {% endif %}
  {% if node.config.materialized == 'table' %}{% do freshet.check_table_consumer(run, node) %}{% endif %}
  {% set carriers = freshet.carriers(run, node) %}
  {% for stream in (reads.inherited + reads.present) | unique if is_consumer or node.resource_type == 'test' %}
    {% set names = carriers + [stream.split('.', 1)[1]] %}
    {% set why = freshet.loss(node, names) %}
    {% if why %}{% do freshet.refuse(run, freshet.losing(node, stream, why)) %}{% endif %}
  {% endfor %}

  {% set may_lose = reads.present and (is_consumer or freshet.is_passing(node)) %}
  {% set evades_empty = '.render()' in freshet.code_of(node) or freshet.streams_mentioned(run, node, freshet.code_of(node)) %}
  {% if may_lose and freshet.follows_sample(node) %}
    {% do freshet.refuse(run,
        "--sample would lose changes of the stream " ~ reads.present[0] ~ ": " ~ node.name ~ " would pass over those outside "
        ~ "the sample. Exclude that model.") %}
  {% elif may_lose and is_consumer and flags.EMPTY and evades_empty %}
    {% do freshet.refuse(run,
        "--empty would lose changes of the stream " ~ reads.present[0] ~ ", because " ~ node.name ~ " names it in a way that "
        ~ "dbt does not limit. Read it with a plain source(), or exclude that model.") %}
  {% endif %}
{% endmacro %}


{# A table holds only the changes of its last run. #}
{% macro check_table_consumer(run, node) %}
  {% set collecting = ['incremental', 'snapshot', 'freshet_snapshot'] %}
  {% for reader in freshet.nodes_downstream([node.unique_id]) if reader.config.materialized in collecting %}
    {% do freshet.refuse(run,
        "The table model " ~ node.name ~ " holds only the changes of its last run, so " ~ reader.name ~ " would lose them "
        ~ "whenever it fails or is not selected. Make " ~ node.name ~ " incremental, or let " ~ reader.name ~ " read a stream itself.") %}
  {% endfor %}
{% endmacro %}


{# The names by which a node refers to the parents that give it a stream. #}
{% macro carriers(run, node) %}
  {% set names = [] %}
  {% for id in node.depends_on.get('nodes', []) %}
    {% if id in graph.sources and freshet.path_of(graph.sources[id]) in run.streams %}
      {% do names.append(graph.sources[id].name) %}
    {% elif id in run.reads and freshet.is_passing(graph.nodes[id]) and run.reads[id].planned %}
      {% do names.append(graph.nodes[id].name) %}
    {% endif %}
  {% endfor %}
  {{ return(names) }}
{% endmacro %}


{# An incremental model's table and its stream have to start at the same moment. #}
{% macro check_start(run, node) %}
  {% set path, reads = freshet.path_of(node), run.reads[node.unique_id] %}
  {% set has_table = run.types.get(path) == 'table' %}
  {% if has_table and not freshet.is_full_refresh(node) %}{{ return(none) }}{% endif %}

  {% if not freshet.noted_calls(node) and 'freshet.stream(' in freshet.incremental_code(node) %}
    {% do freshet.refuse(run,
        node.name ~ " names its stream only under is_incremental(), so it would miss or repeat the changes between this run "
        ~ "and the next. Read the stream in every run, with show_initial_rows=true to begin with the source's rows.") %}
  {% endif %}
  {% for stream in run.streams.values() if stream.consumer == path and stream.path not in reads.planned %}
    {% do freshet.refuse(run,
        node.name ~ " has consumed the stream " ~ stream.name ~ ", and would now be built without it. Read the stream in "
        ~ "every run, or drop it if its changes are no longer needed.") %}
  {% endfor %}
  {% if reads.named and not has_table %}{% do freshet.check_moved(run, node) %}{% endif %}
  {% for parent in (freshet.passing_ancestors(node) if reads.inherited and not has_table else []) %}
    {% for call in freshet.noted_calls(parent) if call.show_initial_rows %}
      {% set stream = run.streams.get(freshet.path_of(freshet.stream_relation(call.get('name'), parent))) %}
      {% if stream and stream.is_used %}
        {% do freshet.refuse(run,
            node.name ~ " would be built without the initial rows of the stream " ~ stream.name ~ ", which have been "
            ~ "consumed. Drop the stream with CASCADE, and run " ~ parent.name ~ " too.") %}
      {% endif %}
    {% endfor %}
  {% endfor %}
{% endmacro %}


{# A model that is given an `alias` or a `schema` would leave its rows and its stream's pending changes behind. #}
{% macro check_moved(run, node) %}
  {% set taken = [] %}
  {% for other in run.nodes if other.relation_name %}{% do taken.append(freshet.path_of(other)) %}{% endfor %}
  {% set former = [node.schema ~ '.' ~ node.name, target.schema ~ '.' ~ node.alias, target.schema ~ '.' ~ node.name]
      | map('lower') | reject('in', taken) | list %}
  {% for stream in run.streams.values() if stream.consumer_exists and stream.consumer in former %}
    {% do freshet.refuse(run,
        node.name ~ " would start again as " ~ freshet.path_of(node) ~ ", without the rows of " ~ stream.consumer ~ " and the "
        ~ "pending changes of " ~ stream.name ~ ". Rename that table and that stream to match, or drop them.") %}
  {% endfor %}
{% endmacro %}


{% macro consumes_now(run, node, stream) %}
  {{ return(not freshet.is_trial() or not flags.EMPTY and stream in run.reads[node.unique_id].present) }}
{% endmacro %}


{# The refusal, if the stream's changes go to a table that still exists, and that is not the node's. #}
{% macro other_consumer(stream, node) %}
  {% if not stream.consumer_exists or stream.consumer == freshet.path_of(node) %}{{ return(none) }}{% endif %}
  {{ return(node.name ~ " would take changes of the stream " ~ stream.name ~ " from its consumer " ~ stream.consumer
      ~ ". Give each model and each target a stream of its own. If the model has moved, rename its table to match. "
      ~ "To hand the stream over, run: select freshet.assign_stream(" ~ freshet.literal(stream.name) ~ ", null)") }}
{% endmacro %}


{% macro assign_streams(run) %}
  {% for node in run.selected.values() if node.resource_type in ['model', 'snapshot'] %}
    {% set reads = run.reads[node.unique_id] %}
    {% for path in (reads.planned + reads.present) | unique if path in run.streams %}
      {% if freshet.is_consumer(run, node) and freshet.consumes_now(run, node, path) %}
        {% do freshet.assign_stream(run.streams[path], node) %}
      {% endif %}
    {% endfor %}
  {% endfor %}
{% endmacro %}


{# For a call of freshet.stream() that the checks before the run may not have seen. #}
{% macro claim_stream(relation) %}
  {% for stream in freshet.streams_by_path('name = ' ~ freshet.regclass(relation)).values() %}
    {% set message = freshet.other_consumer(stream, model) %}
    {% do exceptions.raise_compiler_error(message) if message else freshet.assign_stream(stream, model) %}
  {% endfor %}
{% endmacro %}


{# A role that may not consume the stream is left to fail in its model. #}
{% macro assign_stream(stream, node) %}
  {% set path, kind = freshet.path_of(node), node.config.materialized %}
  {% if (stream.consumer, stream.consumer_kind) != (path, kind) %}
    {% set name = freshet.literal(stream.name) %}
    {% do run_query('select freshet.assign_stream(' ~ [name, freshet.literal(path), freshet.literal(kind)] | join(', ')
        ~ ') where has_table_privilege(' ~ name ~ ", 'delete')") %}
  {% endif %}
{% endmacro %}


{# The name of a stream whose consumed changes are in the node's table alone, or none. #}
{% macro stream_kept_in(run, node) %}
  {% set path, keeping = freshet.path_of(node), ['incremental', 'snapshot'] %}
  {% for stream in run.streams.values() if stream.is_used and run.types.get(path) == 'table' %}
    {% if stream.consumer == path and stream.consumer_kind in keeping
        or not stream.consumer and node.config.materialized in keeping and stream.path in run.reads[node.unique_id].planned %}
      {{ return(stream.name) }}
    {% endif %}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}
