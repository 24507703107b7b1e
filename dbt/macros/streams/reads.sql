{# Works out which streams each node reads, before dbt has compiled any. #}

{#
  By id, lists of the paths of streams:

  named      those of the node's own calls of freshet.stream()
  inherited  those that it gets otherwise, by the project: from sources, views and ephemeral models, or by name
  planned    both of these
  present    those that it gets from relations that the run leaves as they are, which --sample cannot switch off
  foreign    those of them that belong to another target
#}
{% macro stream_reads(run) %}
  {% set under, reads = freshet.streams_under_views(), {} %}
  {% for node in run.nodes %}
    {% set mentioned = freshet.streams_mentioned(run, node, freshet.code_of(node)) + freshet.hidden_sources(node, under) %}
    {% set inherited, present, foreign = mentioned | list, mentioned | list, [] %}
    {% for id in node.depends_on.get('nodes', []) if id in graph.sources %}
      {% do inherited.extend(under.get(freshet.path_of(graph.sources[id]), [])) %}
      {% do present.extend(under.get(freshet.path_of(graph.sources[id]), [])) %}
    {% endfor %}
    {% for id in node.depends_on.get('nodes', []) if id in reads %}
      {% set parent = graph.nodes[id] %}
      {% if freshet.is_passing(parent) %}{% do inherited.extend(reads[id].planned) %}{% endif %}
      {% if parent.config.materialized != 'ephemeral' and (run.is_retry or id not in run.selected) %}
        {% set deferred = freshet.deferred_path(run, parent) %}
        {% for stream in under.get(deferred or freshet.path_of(parent), []) %}
          {% do present.append(stream) %}
          {% set is_own = stream in reads[id].planned or stream.startswith(parent.schema | lower ~ '.') %}
          {% if deferred or not is_own %}{% do foreign.append(stream) %}{% endif %}
        {% endfor %}
      {% elif freshet.is_passing(parent) %}
        {% do present.extend(reads[id].present) %}
        {% do foreign.extend(reads[id].foreign) %}
      {% endif %}
    {% endfor %}
    {% set named = freshet.streams_named(node) %}
    {% do reads.update({node.unique_id: {
        'named': named, 'inherited': inherited | unique | list, 'planned': (named + inherited) | unique | list,
        'present': present | unique | list, 'foreign': foreign | unique | list}}) %}
  {% endfor %}
  {{ return(reads) }}
{% endmacro %}


{# While dbt parses, freshet.stream() leaves a note of each call under `meta`. #}
{% macro note_call(name, show_initial_rows) %}
  {% do config(meta={'freshet_stream_' ~ (name or ''): {'name': name, 'show_initial_rows': show_initial_rows}}) %}
{% endmacro %}


{% macro noted_calls(node) %}
  {% set calls = [] %}
  {% for key, call in (node.config.get('meta') or {}).items() if (key | string).startswith('freshet_stream_') %}
    {% do calls.append(call) %}
  {% endfor %}
  {{ return(calls) }}
{% endmacro %}


{% macro graph_names_stream() %}
  {% for node in graph.nodes.values() if 'freshet_stream_' in node.config.get('meta') | string or 'freshet.stream' in freshet.code_of(node) %}
    {{ return(true) }}
  {% endfor %}
  {{ return(false) }}
{% endmacro %}


{# dbt parses hooks too late for a note, so their calls are found in their text. #}
{% macro streams_named(node) %}
  {% set names = [] %}
  {% for call in freshet.noted_calls(node) %}{% do names.append(call.get('name')) %}{% endfor %}
  {% for call in modules.re.findall('freshet\\.stream\\([^}]*', freshet.hooks_of(node) | join(' ')) %}
    {% set name = modules.re.search('\\bname\\s*=\\s*[\'"]([^\'"]+)', call) %}
    {% do names.append(name.group(1) if name else none) %}
  {% endfor %}
  {% set paths = [] %}
  {% for name in names %}{% do paths.append(freshet.path_of(freshet.stream_relation(name, node))) %}{% endfor %}
  {{ return(paths | unique | list) }}
{% endmacro %}


{# The streams whose names stand in `code` after a schema, or after an expression that gives the node's schema. #}
{% macro streams_mentioned(run, node, code) %}
  {% set text, paths = code | lower | replace('"', ''), [] %}
  {% set text = modules.re.sub('\\{\\{-?\\s*(?:this\\.|target\\.)?schema\\s*-?\\}\\}', node.schema | lower | replace('\\', '\\\\'), text) %}
  {% for path in run.streams if path in text %}
    {% if modules.re.search('(?<![\\w$\'])' ~ modules.re.escape(path) ~ '(?![\\w$])', text) %}{% do paths.append(path) %}{% endif %}
  {% endfor %}
  {{ return(paths) }}
{% endmacro %}


{# The streams of sources that stand under is_incremental(), where dbt does not see them while it parses. #}
{% macro hidden_sources(node, under) %}
  {% set paths = [] %}
  {% set pattern = '\\bsource\\(\\s*[\'"]([^\'"]+)[\'"]\\s*,\\s*[\'"]([^\'"]+)' %}
  {% for source_name, name in modules.re.findall(pattern, freshet.incremental_code(node)) %}
    {% for source in graph.sources.values() if source.source_name == source_name and source.name == name %}
      {% do paths.extend(under.get(freshet.path_of(source), [])) %}
    {% endfor %}
  {% endfor %}
  {{ return(paths) }}
{% endmacro %}


{# The parts of a model's text that depend on is_incremental(). #}
{% macro incremental_code(node) %}
  {% if node.config.materialized != 'incremental' %}{{ return('') }}{% endif %}
  {% set conditions, parts = [], [] %}
  {% for tag in modules.re.findall('(?s)\\{\\{.*?\\}\\}|\\{%.*?%\\}', freshet.without_comments(node.raw_code)) %}
    {% set keyword = modules.re.match('\\{%[-+]?\\s*(\\w*)|', tag).group(1) %}
    {% if keyword == 'if' %}
      {% do conditions.append(tag) %}
    {% elif keyword == 'elif' and conditions %}
      {% do conditions.append(conditions.pop() ~ tag) %}
    {% elif keyword == 'endif' and conditions %}
      {% do conditions.pop() %}
    {% elif 'is_incremental' in conditions | join ~ tag %}
      {% do parts.append(tag) %}
    {% endif %}
  {% endfor %}
  {{ return(parts | join(' ')) }}
{% endmacro %}


{# Whether the node takes the changes of the streams that it reads. #}
{% macro is_consumer(run, node) %}
  {% if node.resource_type == 'operation' %}
    {% set other_macros = node.depends_on.macros | reject('eq', 'macro.freshet.stream') | list %}
    {{ return(other_macros != [] or freshet.has_write(node.raw_code)) }}
  {% endif %}
  {% set only_reads = ['view', 'ephemeral', 'materialized_view', 'test'] + freshet.materializations() %}
  {{ return(node.config.materialized not in only_reads or freshet.has_consuming_hook(run, node)) }}
{% endmacro %}


{% macro has_consuming_hook(run, node) %}
  {% set reads_relation = '(?i)\\b(?:from|join|using)\\s+\\{\\{-?\\s*(?:this\\s*-?\\}\\}|ref\\(|source\\(|freshet\\.stream\\()' %}
  {% for hook in freshet.hooks_of(node) if node.config.materialized != 'ephemeral' and freshet.has_write(hook) %}
    {% if modules.re.search(reads_relation, hook) or freshet.streams_mentioned(run, node, hook) %}{{ return(true) }}{% endif %}
  {% endfor %}
  {{ return(false) }}
{% endmacro %}


{% macro has_write(code) %}
  {{ return(modules.re.search('(?i)\\b(?:into|update|delete|create|advance_stream)\\b', code) is not none) }}
{% endmacro %}
