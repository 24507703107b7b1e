{#
  Additions are the indexes and constraints that a model configures. The table outlives each run, so each is named by
  a hash of what it is: one that exists is right, and one with such a name that is not configured is left over.
#}

{# Each addition's name, with the statement that makes it. #}
{% macro configured_additions(relation) %}
  {% set additions = {} %}
  {% for raw in config.get('indexes') or [] %}
    {% set index = adapter.parse_index(raw) %}
    {% set kind = 'unique index' if index.unique else 'index' %}
    {% set body = 'on ' ~ relation.include(database=false) ~ ' using ' ~ (index.type or 'btree') | lower
        ~ ' (' ~ index.columns | join(', ') ~ ')' %}
    {% set name = local_md5(kind ~ body) %}
    {% do additions.update({name: 'create ' ~ kind ~ ' "' ~ name ~ '" ' ~ body}) %}
  {% endfor %}
  {% for constraint in freshet.contract_constraints() %}
    {% for body in adapter.render_raw_model_constraints([dict(constraint, name=none)]) %}
      {% set name = freshet.cut(constraint.name or relation.identifier, 46) ~ '_dbt_' ~ local_md5(relation.identifier ~ body)[:12] %}
      {% do additions.update({name: 'alter table ' ~ relation ~ ' add constraint ' ~ adapter.quote(name) ~ ' ' ~ body}) %}
    {% endfor %}
  {% endfor %}
  {{ return(additions) }}
{% endmacro %}


{# All as constraints of the table. A foreign key is left out, because the tables at its ends are refreshed apart. #}
{% macro contract_constraints() %}
  {% set given, constraints = model.get('constraints', []) | list, [] %}
  {% for column in model.columns.values() %}
    {% for constraint in column.constraints %}
      {% do given.append(dict(constraint, columns=[adapter.quote(column.name) if column.quote else column.name])) %}
    {% endfor %}
  {% endfor %}
  {% for constraint in given if config.get('contract').enforced %}
    {% if constraint.type == 'not_null' %}
      {% for column in constraint.columns %}
        {% do constraints.append({'type': 'check', 'expression': column ~ ' is not null', 'name': constraint.name or none}) %}
      {% endfor %}
    {% elif constraint.type != 'foreign_key' %}
      {% do constraints.append(constraint) %}
    {% endif %}
  {% endfor %}
  {{ return(constraints) }}
{% endmacro %}


{# Each addition's name, with the statement that drops it. dbt names the indexes of its own snapshots alike. #}
{% macro present_additions(relation) %}
  {% set query %}
    select relname, format('drop index %s', indexrelid::regclass)
    from pg_index join pg_class on oid = indexrelid
    where indrelid = {{ freshet.regclass(relation) }} and relname ~ '^[0-9a-f]{32}$'
    union all
    select conname, format('alter table %s drop constraint %I', conrelid::regclass, conname)
    from pg_constraint where conrelid = {{ freshet.regclass(relation) }} and conname ~ '_dbt_[0-9a-f]{12}$'
  {% endset %}
  {{ return(dict(run_query(query).rows | map('list'))) }}
{% endmacro %}


{# The statements that drop the additions which are not in `keep`. #}
{% macro drops_of_additions(relation, keep) %}
  {{ return(freshet.present_additions(relation).items() | rejectattr(0, 'in', keep) | map(attribute=1) | list) }}
{% endmacro %}


{% macro drop_additions(relation, keep) %}
  {% do freshet.run_without_readers(relation, freshet.drops_of_additions(relation, keep)) %}
{% endmacro %}


{#
  Dropping an addition locks out the table's readers until the commit, so it comes after the refresh. Only if the
  refresh fails in a way that such an addition may have caused, they are dropped first.
#}
{% macro despite_old_additions(relation, keep, statements) %}
  {% set drops = freshet.drops_of_additions(relation, keep) %}
  {% if not drops %}{{ return(statements) }}{% endif %}
  {% set block %}
  begin
    {{ statements }}
  exception when integrity_constraint_violation or program_limit_exceeded or syntax_error_or_access_rule_violation then
    perform freshet.lock_out_readers({{ freshet.regclass(relation) }});
    {{ drops | join(';\n    ') }};
    {{ statements }}
  end;
  {% endset %}
  {{ return(block) }}
{% endmacro %}


{# Readers go on while an index is built, so the indexes come before whatever locks them out. #}
{% macro apply_additions(relation, additions, drops_others) %}
  {% set present = freshet.present_additions(relation) if additions else {} %}
  {% set constraints = [] %}
  {% for name, create in additions.items() if name not in present %}
    {% do constraints.append(create) if create.startswith('alter') else run_query(create) %}
  {% endfor %}
  {% if drops_others %}{% do freshet.drop_additions(relation, keep=additions) %}{% endif %}
  {% do freshet.run_without_readers(relation, constraints) %}
{% endmacro %}
