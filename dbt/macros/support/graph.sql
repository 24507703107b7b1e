{# The nodes that read any of `ids`, and those that read them in turn: all, or only `through` some materializations. #}
{% macro nodes_downstream(ids, through=none) %}
  {% set children, found, queue = {}, {}, ids | list %}
  {% for node in graph.nodes.values() %}
    {% for parent in node.depends_on.get('nodes', []) %}{% do children.setdefault(parent, []).append(node) %}{% endfor %}
  {% endfor %}
  {% for id in queue %}
    {% for node in children.get(id, []) if node.unique_id not in found %}
      {% do found.update({node.unique_id: node}) %}
      {% if through is none or node.config.materialized in through %}{% do queue.append(node.unique_id) %}{% endif %}
    {% endfor %}
  {% endfor %}
  {{ return(found.values() | list) }}
{% endmacro %}


{% macro relation_of(node) %}
  {{ return(api.Relation.create(node.database, node.schema, node.alias)) }}
{% endmacro %}


{# dbt's should_full_refresh(), for any node. #}
{% macro is_full_refresh(node) %}
  {% set configured = node.config.get('full_refresh') %}
  {{ return(flags.FULL_REFRESH if configured is none else configured) }}
{% endmacro %}


{# Whether dbt is going to write. `execute` is true for compile, show and docs generate as well. #}
{% macro is_running() %}
  {{ return(execute and flags.WHICH in ['run', 'build', 'snapshot', 'seed', 'test']) }}
{% endmacro %}


{# Whether the run leaves rows out of what models read. #}
{% macro is_trial() %}
  {{ return(flags.EMPTY or invocation_args_dict.get('sample')) }}
{% endmacro %}


{% macro materializations() %}
  {{ return(['dynamic_table', 'freshet_snapshot', 'history', 'dimension', 'live_view']) }}
{% endmacro %}


{# Of a node, a source or a relation. #}
{% macro path_of(named) %}
  {{ return((named.schema ~ '.' ~ (named.get('alias') or named.identifier)) | lower) }}
{% endmacro %}


{# In lower case. The package's own hooks are nodes too, so the default schema is always among them. #}
{% macro project_schemas() %}
  {{ return(graph.nodes.values() | map(attribute='schema') | map('lower') | unique | list) }}
{% endmacro %}


{% macro nodes_in_order() %}
  {% set children, waiting, order = {}, {}, [] %}
  {% for id, node in graph.nodes.items() %}
    {% set parents = node.depends_on.get('nodes', []) | select('in', graph.nodes) | list %}
    {% for parent in parents %}{% do children.setdefault(parent, []).append(id) %}{% endfor %}
    {% do waiting.update({id: parents | length}) if parents else order.append(node) %}
  {% endfor %}
  {% for node in order %}
    {% for child in children.get(node.unique_id, []) %}
      {% do waiting.update({child: waiting[child] - 1}) %}
      {% if waiting[child] == 0 %}{% do order.append(graph.nodes[child]) %}{% endif %}
    {% endfor %}
  {% endfor %}
  {{ return(order) }}
{% endmacro %}


{# The nodes and sources that `node` reads, and those that they read in turn: all, or only `through` some materializations. #}
{% macro nodes_upstream(node, through=none) %}
  {% set found, queue = {}, [node] %}
  {% for child in queue %}
    {% for id in child.get('depends_on', {}).get('nodes', []) if id not in found and (id in graph.nodes or id in graph.sources) %}
      {% set parent = graph.nodes.get(id) or graph.sources[id] %}
      {% do found.update({id: parent}) %}
      {% if through is none or parent.config.get('materialized') in through %}{% do queue.append(parent) %}{% endif %}
    {% endfor %}
  {% endfor %}
  {{ return(found.values() | list) }}
{% endmacro %}


{# What the node's compiled SQL names. #}
{% macro inputs_of(node) %}
  {{ return(freshet.nodes_upstream(node, through=['ephemeral'])) }}
{% endmacro %}


{# Whether a read of the node is a read of its parents. #}
{% macro is_passing(node) %}
  {{ return(node.resource_type == 'model' and node.config.materialized in ['view', 'ephemeral']) }}
{% endmacro %}


{% macro passing_ancestors(node) %}
  {% set passing = ['view', 'ephemeral'] %}
  {{ return(freshet.nodes_upstream(node, through=passing) | selectattr('config.materialized', 'in', passing) | list) }}
{% endmacro %}


{% macro is_microbatch(node) %}
  {{ return(node.config.materialized == 'incremental' and node.config.get('incremental_strategy') == 'microbatch') }}
{% endmacro %}


{# Whether --sample filters what the node reads. #}
{% macro is_sampled(node) %}
  {% if not invocation_args_dict.get('sample') or node.resource_type not in ['model', 'snapshot']
      or node.config.materialized in freshet.materializations() + ['ephemeral'] %}
    {{ return(false) }}
  {% endif %}
  {{ return(freshet.is_microbatch(node) or freshet.inputs_of(node) | selectattr('config.event_time') | list != []) }}
{% endmacro %}


{# Whether the run leaves only a sample in something upstream of the node. A retry does not tell what it selects. #}
{% macro has_sample_upstream(node) %}
  {% for parent in (freshet.nodes_upstream(node) if invocation_args_dict.get('sample') else []) %}
    {% if (not selected_resources or parent.unique_id in selected_resources) and freshet.is_sampled(parent) %}{{ return(true) }}{% endif %}
  {% endfor %}
  {{ return(false) }}
{% endmacro %}


{% macro follows_sample(node) %}
  {{ return(freshet.is_sampled(node) or freshet.has_sample_upstream(node)) }}
{% endmacro %}


{# Whether dbt runs each of the node's statements in a transaction of its own. #}
{% macro commits_alone(node) %}
  {{ return(target.get('autocommit') or node.config.get('pre-hook', []) | rejectattr('transaction') | list != []) }}
{% endmacro %}


{% macro hooks_of(node) %}
  {{ return((node.config.get('pre-hook', []) + node.config.get('post-hook', [])) | map(attribute='sql') | list) }}
{% endmacro %}


{# The node's text and that of its hooks, before dbt renders them. #}
{% macro code_of(node) %}
  {{ return(freshet.without_comments(([node.raw_code] + freshet.hooks_of(node)) | join('\n'))) }}
{% endmacro %}


{# Jinja runs in a comment of SQL, so one that has any stays. #}
{% macro without_comments(code) %}
  {{ return(modules.re.sub('(?sm)\\{\\#.*?\\#\\}|--[^\\n{]*$|/\\*[^{]*?\\*/', '', code)) }}
{% endmacro %}
