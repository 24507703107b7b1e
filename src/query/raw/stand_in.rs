//! Builds the expression or the subquery that gives what a call of a SQL function gives.
//!
//! A body alone does not. A function gives only its first row, casts it to its declared type, and if it is `STRICT`,
//! gives NULL for a NULL argument. So the body is wrapped, in this case for a `STRICT` function that returns `bigint`:
//!
//! ```text
//! CASE WHEN $1 IS DISTINCT FROM NULL THEN (SELECT CAST(c1 AS bigint) FROM (...) AS body (c1) LIMIT 1) END
//! ```
//!
//! PostgreSQL analyzes that text with a row of NULLs for the dots. The body's tree then takes the place of that row,
//! and the arguments take those of the parameters.
#![allow(unsafe_op_in_unsafe_fn)]

use super::argument::with_arguments;
use super::literal::literal;
use super::sql_function::SqlCall;
use super::statement::Statement;
use crate::error::Result;
use crate::pg::ffi::{list, text, tree};
use crate::pg::relation::types::{collation_name, describe_type};
use crate::pg::relation::{self, Column};
use crate::plan::Literal;
use crate::sql::{Class, Sql, sql};
use pgrx::pg_sys::{self, InvalidOid, Node, NodeTag, Oid, Query, RangeTblEntry, TypeFuncClass};
use std::ptr::null_mut;

/// A type, its modifier and its collation.
type TypeOids = (Oid, i32, Oid);

pub struct StandIn<'a> {
    call: &'a SqlCall,
    body: &'a Statement,
    body_types: Vec<TypeOids>,
}

/// Each method that gives an `Option` gives `None` if no query could be relied on to give the function's result.
impl<'a> StandIn<'a> {
    pub fn new(call: &'a SqlCall, body: &'a Statement) -> Self {
        Self { call, body, body_types: body.columns().into_iter().map(|column| column.of).collect() }
    }

    /// For a call in an expression.
    pub unsafe fn expression(&self) -> Result<Option<*mut Node>> {
        let Some(text) = self.expression_text() else { return Ok(None) };
        let wrapper = self.analyze(&sql!("SELECT {text}", text))?;
        let mut expression = first_target(&*wrapper);
        if let Some(plain) = self.plain_expression() {
            let last = self.call.arguments().len();
            expression = tree::copy(expression, &mut |part| {
                let parameter = list::cast::<pg_sys::Param>(part, NodeTag::T_Param)?;
                (parameter.paramid as usize > last).then_some(plain)
            });
        }
        Ok(Some(with_arguments(expression, &self.call.arguments())))
    }

    /// For one field of a call that returns `OUT` parameters, as in `(summary(id)).total`. No store could hold them all.
    pub unsafe fn field(&self, number: i16) -> Result<Option<*mut Node>> {
        let Some(fields) = self.fields() else { return Ok(None) };
        let Some(values) = self.field_values(&fields) else { return Ok(None) };
        let index = number as usize - 1;
        let value = self.if_run(self.first_row(values[index].clone()), fields[index].declared_type().null());
        let wrapper = self.analyze(&sql!("SELECT {value}", value))?;
        Ok(Some(with_arguments(first_target(&*wrapper), &self.call.arguments())))
    }

    /// For the call that is the only function of this entry in the `FROM` of `level`.
    pub unsafe fn subquery(&self, level: *mut Query, entry: &RangeTblEntry) -> Result<Option<*mut Query>> {
        let Some(text) = self.subquery_text(level, entry) else { return Ok(None) };
        Ok(Some(with_arguments(self.analyze(&text)?.cast(), &self.call.arguments()).cast()))
    }

    unsafe fn expression_text(&self) -> Option<Sql> {
        let result_type = describe_type(self.result_type());
        if result_type.class == Class::Pseudo {
            return None;
        }
        if self.call.expression.funcretset {
            // An array of arrays would be flattened.
            let of = self.call.expression.funcresulttype;
            if pg_sys::get_array_type(of) == InvalidOid || pg_sys::get_base_element_type(of) != InvalidOid {
                return None;
            }
            let rows = self.select(self.value()?);
            return Some(sql!("pg_catalog.unnest(ARRAY({rows}{test}))", rows, test = self.where_strict()));
        }
        let value = if self.plain_expression().is_some() {
            let last = sql!("${number}", number = self.call.arguments().len() + 1);
            converted(last, self.body_types[0], self.result_type())?
        } else {
            self.first_row(self.value()?)
        };
        Some(self.if_run(value, result_type.null()))
    }

    /// A subquery for the value in the body's first row.
    unsafe fn first_row(&self, value: Sql) -> Sql {
        sql!("({rows}{limit})", rows = self.select(value), limit = self.first_row_only())
    }

    /// The value, or `null` where a `STRICT` function would not run its body.
    unsafe fn if_run(&self, value: Sql, null: Sql) -> Sql {
        match self.strictness() {
            Some(test) => sql!("CASE WHEN {test} THEN {value} ELSE {null} END", test, value, null),
            None => value,
        }
    }

    unsafe fn subquery_text(&self, level: *mut Query, entry: &RangeTblEntry) -> Option<Sql> {
        let function = list::items::<pg_sys::RangeTblFunction>(entry.functions)[0];
        let columns = self.columns_in_from(function)?;
        let mut outputs = Vec::new();
        for number in 1..=function.funccolcount as i16 {
            match columns.iter().find(|(own, _)| *own == number) {
                Some((_, value)) => outputs.push(value.clone()),
                // A dropped column keeps its number. It needs a value, which must not show in the whole row.
                None if reads_whole_row(level, self.call.expression.funcresulttype) => return None,
                None => outputs.push(sql!("NULL")),
            }
        }
        let mut rows = sql!("{rows}{test}", rows = self.select(Sql::list(outputs)), test = self.where_strict());
        let has_one_row = self.strictness().is_none() && has_exactly_one_row(self.query());
        if !self.call.expression.funcretset && !has_one_row {
            rows = sql!(
                "SELECT first.* FROM (SELECT) AS one LEFT JOIN ({rows}{limit}) AS first ON true",
                rows,
                limit = self.first_row_only()
            );
        }
        if entry.funcordinality {
            rows = sql!("SELECT *, pg_catalog.row_number() OVER () FROM ({rows}) AS unnumbered", rows);
        }
        Some(rows)
    }

    /// The number and the value of each column that the call has in `FROM`.
    unsafe fn columns_in_from(&self, function: &pg_sys::RangeTblFunction) -> Option<Vec<(i16, Sql)>> {
        let fields = if function.funccolnames.is_null() {
            self.fields()
        } else {
            let layout = pg_sys::BuildDescFromLists(
                function.funccolnames,
                function.funccoltypes,
                function.funccoltypmods,
                function.funccolcollations,
            );
            Some(relation::columns_of(layout))
        };
        let Some(fields) = fields else { return Some(vec![(1, self.whole_value()?)]) };
        let values = match self.whole_value() {
            Some(row) => {
                fields.iter().map(|field| sql!("({row}).{name}", row, name = Sql::name(&field.name))).collect()
            }
            None => self.field_values(&fields)?,
        };
        Some(fields.iter().map(|field| field.number).zip(values).collect())
    }

    /// The function's result for a row of the body.
    unsafe fn value(&self) -> Option<Sql> {
        if let Some(value) = self.whole_value() {
            return Some(value);
        }
        let values = self.field_values(&self.fields()?)?;
        Some(describe_type(self.result_type()).cast(&sql!("ROW({values})", values = Sql::list(values))))
    }

    /// The result, if the body gives it as one column.
    unsafe fn whole_value(&self) -> Option<Sql> {
        let [only] = self.body_types[..] else { return None };
        converted(sql!("c1"), only, self.result_type())
    }

    /// The fields of the result, if the body has a column for each.
    unsafe fn field_values(&self, fields: &[Column]) -> Option<Vec<Sql>> {
        if fields.len() != self.body_types.len() {
            return None;
        }
        let mut values = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            values.push(converted(sql!("c{number}", number = index + 1), self.body_types[index], field.of)?);
        }
        Some(values)
    }

    /// The fields of the result, if that is a row.
    unsafe fn fields(&self) -> Option<Vec<Column>> {
        let mut layout = null_mut();
        let class = pg_sys::get_expr_result_type(self.call.as_node(), null_mut(), &mut layout);
        let is_row = matches!(class, TypeFuncClass::TYPEFUNC_COMPOSITE | TypeFuncClass::TYPEFUNC_COMPOSITE_DOMAIN);
        if is_row { Some(relation::columns_of(layout)) } else { None }
    }

    fn result_type(&self) -> TypeOids {
        (self.call.expression.funcresulttype, -1, self.call.expression.funccollid)
    }

    unsafe fn query(&self) -> &Query {
        &*self.body.as_ptr()
    }

    /// The body's expression, if that is all of it. It then needs no subquery, unless it has a collation of its own,
    /// which must not reach the expression around the call.
    unsafe fn plain_expression(&self) -> Option<*mut Node> {
        let query = self.query();
        let [(of, _, collation)] = self.body_types[..] else { return None };
        let (result, _, result_collation) = self.result_type();
        let has_own_collation =
            collation != pg_sys::get_typcollation(of) || result_collation != pg_sys::get_typcollation(result);
        let has_clause = !query.rtable.is_null() || !query.cteList.is_null() || query.hasAggs || query.hasWindowFuncs;
        if self.call.expression.funcretset || has_own_collation || has_clause || !has_exactly_one_row(query) {
            return None;
        }
        Some(first_target(query))
    }

    /// A query for these outputs over the rows of the body, whose columns are `c1`, `c2` and so on.
    fn select(&self, outputs: Sql) -> Sql {
        let nulls = self.body_types.iter().map(|&of| describe_type(of).cast(&sql!("NULL")));
        let names = (1..=self.body_types.len()).map(|number| sql!("c{number}", number));
        sql!(
            "SELECT {outputs} FROM (SELECT {nulls}) AS body ({names})",
            outputs,
            nulls = Sql::list(nulls),
            names = Sql::list(names)
        )
    }

    /// The condition under which a `STRICT` function runs its body.
    unsafe fn strictness(&self) -> Option<Sql> {
        let count = self.call.arguments().len();
        if !self.call.is_strict || count == 0 {
            return None;
        }
        Some(Sql::all((1..=count).map(|number| sql!("${number} IS DISTINCT FROM NULL", number))))
    }

    unsafe fn where_strict(&self) -> Sql {
        match self.strictness() {
            Some(test) => sql!(" WHERE {test}", test),
            None => Sql::default(),
        }
    }

    /// A limit costs a store, so a body that cannot have a second row gets none.
    unsafe fn first_row_only(&self) -> Sql {
        let query = self.query();
        let has_limit_of_one = !query.limitCount.is_null()
            && query.limitOption != pg_sys::LimitOption::LIMIT_OPTION_WITH_TIES
            && matches!(literal(query.limitCount), Some(Literal::Integer { value: 1, .. }));
        if has_limit_of_one || has_exactly_one_row(query) { Sql::default() } else { sql!(" LIMIT 1") }
    }

    /// The tree of the text, with the body in it. The parameter after those of the arguments has the type of the body's
    /// first column.
    unsafe fn analyze(&self, text: &Sql) -> Result<*mut Query> {
        let mut types: Vec<Oid> =
            self.call.arguments().into_iter().map(|argument| pg_sys::exprType(argument)).collect();
        types.extend(self.body_types.first().map(|(of, ..)| *of));
        let wrapper = Statement::parse_with(text.as_str(), |statement, source| {
            pg_sys::parse_analyze_fixedparams(statement, source, types.as_ptr(), types.len() as i32, null_mut())
        })?;
        for entry in tree::entries(wrapper.as_ptr()) {
            if text::owned((*entry.eref).aliasname).as_deref() == Some("body") {
                entry.subquery = self.body.as_ptr();
            }
        }
        Ok(wrapper.as_ptr())
    }
}

/// The value as a function would return it, if a cast does the same.
unsafe fn converted(value: Sql, from: TypeOids, to: TypeOids) -> Option<Sql> {
    let mut target = describe_type(to);
    if target.class == Class::Pseudo || describe_type(from).class == Class::Pseudo {
        return None;
    }
    let (from_type, from_modifier, from_collation) = from;
    let (to_type, to_modifier, to_collation) = to;
    let has_type = from_type == to_type && (to_modifier < 0 || from_modifier == to_modifier);
    if has_type && from_collation == to_collation {
        return Some(value);
    }
    // A cast cuts off a string that is too long, where a function raises an error.
    let rounds = [pg_sys::TYPCATEGORY_NUMERIC, pg_sys::TYPCATEGORY_DATETIME, pg_sys::TYPCATEGORY_TIMESPAN];
    let may_cut_off = !has_type && to_modifier >= 0 && !rounds.contains(&(pg_sys::TypeCategory(to_type) as u8));
    if may_cut_off || !pg_sys::can_coerce_type(1, &from_type, &to_type, pg_sys::CoercionContext::COERCION_ASSIGNMENT) {
        return None;
    }
    if from_collation != InvalidOid && to_collation != InvalidOid && from_collation != to_collation {
        target.collation = Some(collation_name(to_collation));
    }
    Some(target.cast(&value))
}

unsafe fn first_target(query: &Query) -> *mut Node {
    list::items::<pg_sys::TargetEntry>(query.targetList)[0].expr.cast()
}

/// Whether the query has one row whatever its tables hold: that of its aggregates, or that of a bare select list.
unsafe fn has_exactly_one_row(query: &Query) -> bool {
    let is_bare = query.rtable.is_null() && (*query.jointree).quals.is_null();
    let has_groups = !query.groupClause.is_null() || !query.groupingSets.is_null() || !query.havingQual.is_null();
    let has_limit = !query.limitCount.is_null() || !query.limitOffset.is_null();
    (is_bare || query.hasAggs) && !has_groups && !has_limit && !query.hasTargetSRFs
}

unsafe fn reads_whole_row(query: *mut Query, of: Oid) -> bool {
    let mut is_read = false;
    tree::walk(query.cast(), &mut |node| {
        is_read |=
            list::cast::<pg_sys::Var>(node, NodeTag::T_Var).is_some_and(|var| var.varattno == 0 && var.vartype == of);
    });
    is_read
}
