{# Refuses to run `node`, which reads `stream`, in a way that would consume changes and not keep them. #}
{% macro refuse_loss(node, stream, can_restart) %}
  {% set why = freshet.loss(node, [stream.identifier], can_restart) %}
  {% if why %}
    {% set message = freshet.losing(node, stream, why) %}
    {# dbt does not show the error of a batch. #}
    {% if node.get('batch') %}{% do exceptions.warn(message) %}{% endif %}
    {% do exceptions.raise_compiler_error(message) %}
  {% endif %}
{% endmacro %}


{% macro losing(node, stream, why) %}
  {{ return(node.name ~ " would lose changes of the stream " ~ stream ~ ": " ~ why) }}
{% endmacro %}


{# `names` are those by which a hook could read the stream. #}
{% macro loss(node, names, can_restart=false) %}
  {{ return(freshet.loss_in_test(node) if node.resource_type == 'test' else freshet.loss_in_model(node, names, can_restart)) }}
{% endmacro %}


{% macro loss_in_test(node) %}
  {% set configured = node.config.get('store_failures') %}
  {% if (flags.STORE_FAILURES if configured is none else configured) and node.config.get('store_failures_as') != 'view' %}
    {{ return("store_failures writes a table from it, which consumes it. Set `store_failures: false` on this test.") }}
  {% endif %}
  {{ return(none) }}
{% endmacro %}


{% macro loss_in_model(node, names, can_restart) %}
  {% set options = node.config %}
  {% set late_hooks = options.get('post-hook', []) | rejectattr('transaction') | map(attribute='sql') | join(' ') %}
  {% set patterns = ['freshet\\.stream\\('] %}
  {% for name in names %}{% do patterns.append('\\b' ~ modules.re.escape(name) ~ '\\b') %}{% endfor %}
  {% if options.materialized in ['view', 'ephemeral'] %}
    {{ return(none) }}
  {% elif freshet.is_microbatch(node) %}
    {{ return("the first microbatch would consume the changes of all the others. Use another incremental_strategy.") }}
  {% elif options.get('pre-hook', []) | rejectattr('transaction') | list %}
    {{ return("after a pre-hook outside the transaction, dbt commits each statement alone. Move the hook inside.") }}
  {% elif modules.re.search('(?i)' ~ patterns | join('|'), late_hooks) %}
    {{ return("a post-hook outside the transaction would consume changes that the model has not seen. Move the hook inside.") }}
  {% elif target.get('autocommit') %}
    {{ return("with `autocommit`, dbt commits each statement alone. Turn it off in the profile.") }}
  {% elif options.materialized == 'incremental' and freshet.is_full_refresh(node) and not can_restart and freshet.has_table(node) %}
    {{ return("--full-refresh would rebuild it without the changes that it has consumed. "
        ~ "Set `full_refresh: false` on the model, or drop its table to start again.") }}
  {% endif %}
  {{ return(none) }}
{% endmacro %}


{# Whether the source's rows are all that a rebuild needs. A table that collects changes has more than those. #}
{% macro can_restart(arguments) %}
  {% if freshet.is_trial() or not arguments.show_initial_rows or model.config.materialized != 'incremental' %}
    {{ return(false) }}
  {% endif %}
  {{ return(arguments.mode == 'standard' and model.config.get('unique_key') or not freshet.has_rows(model)) }}
{% endmacro %}


{# A new stream lacks what has changed since a consumer's table was last written, and its initial rows would repeat. #}
{% macro refuse_late_start(stream, create, consumers) %}
  {% set is_unforeseen = not model.get('compiled') and not freshet.noted_calls(graph.nodes[model.unique_id]) %}
  {% for node in consumers if node.config.materialized == 'incremental' and not freshet.is_full_refresh(node) %}
    {% if freshet.has_table(node) and (is_unforeseen or freshet.has_rows(node)) %}
      {% do exceptions.raise_compiler_error(
          "The table of " ~ node.name ~ " is older than its stream " ~ stream ~ ", and would miss the changes between. "
          ~ "To build it again, drop the table, and read the stream in every run with show_initial_rows=true. "
          ~ "To keep it and follow changes from now on, run: select "
          ~ freshet.call_sql('create_stream', stream, dict(create, show_initial_rows=none))) %}
    {% endif %}
  {% endfor %}
{% endmacro %}
