{#
  What the checks know of a run, or none if freshet has no part in it. Relations go by path: `schema.name` in lower case.

  nodes       each after its parents, without the tests that write nothing
  selected    by id, those that the command writes
  is_retry    `dbt retry` does not tell its selection, so `selected` has every node that the command could write
  types       by path, `table`, `view` or `materialized_view`
  tables      by path, the freshet tables
  streams     by path
  dependents  by path, the rows of freshet.dependents
  reads       by id, the streams that a node reads
#}
{% macro survey() %}
  {% if not freshet.has_extension() %}{{ return(none) }}{% endif %}
  {% do freshet.require_extension() %}
  {% set run = {
      'tables': freshet.tables_by_path(), 'streams': freshet.streams_by_path(), 'dependents': freshet.dependents_by_path()} %}
  {% if not (run.tables or run.streams or run.dependents or freshet.graph_names_stream()) %}{{ return(none) }}{% endif %}

  {% set nodes = [] %}
  {% for node in freshet.nodes_in_order() if node.resource_type != 'test' or freshet.loss_in_test(node) %}
    {% do nodes.append(node) %}
  {% endfor %}
  {% do run.update({'nodes': nodes, 'types': freshet.types_by_path(), 'is_retry': not selected_resources}) %}
  {% do run.update({'selected': freshet.written_nodes(run)}) %}
  {% do run.update({'reads': freshet.stream_reads(run)}) %}
  {{ return(run) }}
{% endmacro %}


{% macro written_nodes(run) %}
  {% set resource_types = {
      'run': ['model'], 'seed': ['seed'], 'snapshot': ['snapshot'], 'test': ['test'], 'freshness': [],
      'build': ['model', 'seed', 'snapshot', 'test'], 'clone': ['model', 'seed', 'snapshot']}[flags.WHICH] %}
  {% set chosen, written = set(selected_resources), {} %}
  {% for node in run.nodes if node.config.materialized != 'ephemeral' %}
    {% set is_chosen = node.resource_type in resource_types and (run.is_retry or node.unique_id in chosen) %}
    {% if flags.WHICH == 'clone' %}
      {% set is_written = is_chosen and node.get('defer_relation') and (flags.FULL_REFRESH or freshet.path_of(node) not in run.types) %}
    {% else %}
      {% set is_written = is_chosen or node.resource_type == 'operation' %}
    {% endif %}
    {% if is_written %}{% do written.update({node.unique_id: node}) %}{% endif %}
  {% endfor %}
  {{ return(written) }}
{% endmacro %}


{# The path that --defer puts in the place of a parent, or none. #}
{% macro deferred_path(run, parent) %}
  {% if not (parent.get('defer_relation') and invocation_args_dict.get('defer')) or parent.unique_id in selected_resources %}
    {{ return(none) }}
  {% endif %}
  {% set own, other = freshet.path_of(parent), freshet.path_of(parent.defer_relation) %}
  {% set is_deferred = invocation_args_dict.get('favor_state') or own not in run.types %}
  {{ return(other if is_deferred and other != own else none) }}
{% endmacro %}


{# Stops the whole run. #}
{% macro refuse(run, message) %}
  {% set note = " `dbt retry` does not tell which models it runs. If this is not one of them, repeat the command itself." %}
  {% do exceptions.raise_compiler_error(message ~ (note if run.is_retry else '')) %}
{% endmacro %}
