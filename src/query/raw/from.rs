//! Reads `FROM`, and set operations.
#![allow(unsafe_op_in_unsafe_fn)]

use super::clock;
use super::reader::TreeReader;
use crate::pg::ffi::{compat, list, text};
use crate::pg::relation::Relation;
use crate::pg::relation::types::{describe_type, type_of};
use crate::plan::Source;
use crate::query::syntax::{
    IfSupported, Item, ItemKind, Joined, Scalar, ScalarKind, SetOperation, SetOperator, TableColumn, Unsupported,
};
use crate::sql::{Class, Sql, Type, sql};
use pgrx::pg_sys::{self, JoinType, Node, NodeTag, RTEKind, RangeTblEntry};

impl TreeReader<'_> {
    pub unsafe fn joined(&mut self, node: *mut Node) -> IfSupported<Joined> {
        pg_sys::check_stack_depth();
        if let Some(from) = list::cast::<pg_sys::FromExpr>(node, NodeTag::T_FromExpr) {
            let mut parts = Vec::new();
            for part in list::pointers(from.fromlist) {
                parts.push(self.joined(part)?);
            }
            return Ok(Joined::Inner(parts, self.filter(from.quals)?));
        }
        let Some(join) = list::cast::<pg_sys::JoinExpr>(node, NodeTag::T_JoinExpr) else {
            return Ok(Joined::Item(item_index(node)));
        };
        let left = self.joined(join.larg)?;
        let right = self.joined(join.rarg)?;
        let on = self.filter(join.quals)?;
        Ok(match join.jointype {
            JoinType::JOIN_INNER => Joined::Inner(vec![left, right], on),
            JoinType::JOIN_RIGHT => Joined::Outer { sides: Box::new([right, left]), full: false, on },
            kind => Joined::Outer { sides: Box::new([left, right]), full: kind == JoinType::JOIN_FULL, on },
        })
    }

    /// A table is `Unused` until [`Self::finish_item`], when it is known which of its columns are mentioned.
    pub unsafe fn item(&mut self, index: usize) -> IfSupported<ItemKind> {
        let entry = self.level().entries[index];
        let (sql, arguments) = match entry.rtekind {
            RTEKind::RTE_SUBQUERY => return Ok(ItemKind::Subquery(Box::new(self.query(&*entry.subquery)?))),
            RTEKind::RTE_CTE => {
                let name = text::owned(entry.ctename).unwrap_or_default();
                return Ok(ItemKind::Cte { name, levels_up: entry.ctelevelsup as usize });
            }
            RTEKind::RTE_VALUES => self.values(entry)?,
            RTEKind::RTE_FUNCTION => self.functions(entry)?,
            RTEKind::RTE_TABLEFUNC => {
                let function = self.plain(entry.tablefunc.cast());
                self.opaque(function)?
            }
            _ => return Ok(ItemKind::Unused),
        };
        let (_, vars) = compat::expand_entry(entry, index + 1);
        let vars = list::pointers::<pg_sys::Var>(vars);
        let columns = vars.into_iter().map(|var| ((*var).varattno as usize, type_of(var.cast()))).collect();
        // The type of `rows` has no meaning.
        let rows = Scalar { kind: ScalarKind::Sql(sql, arguments), of: Type::integer() };
        Ok(ItemKind::Generated { rows, columns, has_ordinality: entry.funcordinality })
    }

    unsafe fn values(&mut self, entry: &RangeTblEntry) -> IfSupported<(Sql, Vec<Scalar>)> {
        // SQL has no way to write a row of `VALUES` without columns.
        if (*entry.eref).colnames.is_null() {
            let count = list::cells(entry.values_lists).len();
            return Ok((sql!("(SELECT FROM pg_catalog.generate_series(1, {count}))", count), Vec::new()));
        }
        let mut rows = Vec::new();
        let mut arguments = Vec::new();
        for row in list::pointers(entry.values_lists) {
            let first = arguments.len() + 1;
            for value in list::pointers(row) {
                arguments.push(self.expression(value)?);
            }
            rows.push(sql!("({row})", row = Sql::parameters(first..=arguments.len())));
        }
        Ok((sql!("(VALUES {rows})", rows = Sql::list(rows)), arguments))
    }

    unsafe fn functions(&mut self, entry: &RangeTblEntry) -> IfSupported<(Sql, Vec<Scalar>)> {
        let mut calls = Vec::new();
        let mut arguments = Vec::new();
        for function in list::items::<pg_sys::RangeTblFunction>(entry.functions) {
            arguments.push(self.expression(function.funcexpr)?);
            calls.push(function_item(function, arguments.len()));
        }
        let ordinality = if entry.funcordinality { sql!(" WITH ORDINALITY") } else { Sql::default() };
        Ok((sql!("ROWS FROM ({calls}){ordinality}", calls = Sql::list(calls), ordinality), arguments))
    }

    pub unsafe fn finish_item(&mut self, index: usize, mut kind: ItemKind) -> IfSupported<Item> {
        let entry = self.level().entries[index];
        // The whole row comes first, because it mentions every column.
        let whole_row = match self.level().row_types.remove(&index) {
            Some(of) => Some(self.whole_row(index, entry, of)?),
            None => None,
        };
        // A view that has been spelled out leaves entries behind, which are not in `FROM`.
        let is_left_behind = entry.relkind as u8 == pg_sys::RELKIND_VIEW && !entry.inFromCl;
        if entry.rtekind == RTEKind::RTE_RELATION && !is_left_behind {
            let table = Relation::new(entry.relid.to_u32());
            kind = ItemKind::Table(source(table)?, self.mentioned_columns(index, table));
        }
        let alias = entry.alias.as_ref().and_then(|alias| text::owned(alias.aliasname));
        Ok(Item { kind, alias, whole_row })
    }

    fn mentioned_columns(&mut self, index: usize, table: Relation) -> Vec<TableColumn> {
        let columns = table.columns();
        let mut mentioned = Vec::new();
        for &(item, number) in &self.level().mentioned {
            if item == index
                && let Some(column) = columns.iter().find(|column| column.number as usize == number)
            {
                mentioned.push(TableColumn { number, name: column.name.clone(), of: column.declared_type() });
            }
        }
        mentioned
    }

    unsafe fn whole_row(&mut self, index: usize, entry: &RangeTblEntry, of: Type) -> IfSupported<Scalar> {
        let (names, columns) = compat::expand_entry(entry, index + 1);
        let mut values = Vec::new();
        for column in list::pointers(columns) {
            values.push(self.expression(column)?);
        }
        let sql = if of.class == Class::Pseudo {
            record_of(&list::strings(names))
        } else {
            of.cast(&sql!("ROW({list})", list = Sql::parameters(1..=values.len())))
        };
        Ok(Scalar { kind: ScalarKind::Sql(sql, values), of })
    }
}

unsafe fn item_index(reference: *mut Node) -> usize {
    (*reference.cast::<pg_sys::RangeTblRef>()).rtindex as usize - 1
}

/// What a plan needs to know of a table.
unsafe fn source(table: Relation) -> IfSupported<Source> {
    // A column of an index is `None` if it is an expression. Such an index gives no key.
    let unique_indexes = table.indexes().into_iter().filter(|index| index.is_unique);
    let keys = unique_indexes.filter_map(|index| index.columns.into_iter().collect()).collect();
    let name = table.name().map_err(|error| Unsupported(error.to_string()))?;
    let mut not_null = table.with(|opened| compat::not_null_columns(opened.rd_att));
    // Nothing makes a foreign table's rows meet its constraints.
    if table.tree().into_iter().any(Relation::is_foreign) {
        not_null.clear();
    }
    Ok(Source { id: table.id(), name, keys, not_null })
}

/// A `record` whose fields have these names, and the parameters as their values.
pub fn record_of(names: &[String]) -> Sql {
    let fields =
        (1usize..).zip(names).map(|(number, name)| sql!("${number} AS {name}", number, name = Sql::name(name)));
    sql!("(SELECT \"whole row\" FROM (SELECT {fields}) AS \"whole row\")", fields = Sql::list(fields))
}

/// One function of `ROWS FROM`, as the parameter with this number.
unsafe fn function_item(function: &pg_sys::RangeTblFunction, number: usize) -> Sql {
    let call = list::cast::<pg_sys::FuncExpr>(function.funcexpr, NodeTag::T_FuncExpr);
    // What is not printed as a call, such as a cast, has to be wrapped in one.
    let is_call = call.is_some_and(|call| call.funcformat == pg_sys::CoercionForm::COERCE_EXPLICIT_CALL)
        && clock::reading(function.funcexpr).is_none();
    let call = if is_call { sql!("${number}", number) } else { sql!("coalesce(${number})", number) };

    let types = column_types(function.funccoltypes, function.funccoltypmods, function.funccolcollations);
    if types.is_empty() {
        return call;
    }
    let mut columns = Vec::new();
    for (name, of) in list::strings(function.funccolnames).iter().zip(&types) {
        columns.push(sql!("{name} {of}", name = Sql::name(name), of = of.declaration()));
    }
    sql!("{call} AS ({columns})", call, columns = Sql::list(columns))
}

unsafe fn column_types(
    types: *mut pg_sys::List,
    modifiers: *mut pg_sys::List,
    collations: *mut pg_sys::List,
) -> Vec<Type> {
    let all = list::oids(types).into_iter().zip(list::cells(modifiers)).zip(list::oids(collations));
    all.map(|((of, modifier), collation)| describe_type((of, modifier.int_value, collation))).collect()
}

/// PostgreSQL's set operations have two operands each. A chain of unions becomes one union with all their operands.
pub unsafe fn set_operation(node: *mut Node) -> SetOperation {
    pg_sys::check_stack_depth();
    let Some(operation) = list::cast::<pg_sys::SetOperationStmt>(node, NodeTag::T_SetOperationStmt) else {
        return SetOperation::Item(item_index(node));
    };
    let operator = match operation.op {
        pg_sys::SetOperation::SETOP_UNION => SetOperator::Union,
        pg_sys::SetOperation::SETOP_INTERSECT => SetOperator::Intersect,
        _ => SetOperator::Except,
    };
    let types = column_types(operation.colTypes, operation.colTypmods, operation.colCollations);
    let mut operands = Vec::new();
    for operand in [operation.larg, operation.rarg] {
        match set_operation(operand) {
            // An inner `UNION` within `UNION ALL` must still remove its own duplicates.
            SetOperation::Combined { operator: SetOperator::Union, all, operands: inner, types: inner_types }
                if operator == SetOperator::Union && (all || !operation.all) && inner_types == types =>
            {
                operands.extend(inner)
            }
            other => operands.push(other),
        }
    }
    SetOperation::Combined { operator, all: operation.all, operands, types }
}
