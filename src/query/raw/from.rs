//! Reads `FROM`, and set operations.
#![allow(unsafe_op_in_unsafe_fn)]

use super::clock;
use super::level::{IfSupported, Reader};
use crate::pg::ffi::{compat, list, text};
use crate::pg::relation::Relation;
use crate::pg::relation::types::{describe_type, type_of};
use crate::plan::Source;
use crate::query::syntax::{Item, ItemKind, Joined, Scalar, ScalarKind, SetOperation, SetOperator, Unsupported};
use crate::sql::{Class, Sql, Type, sql};
use pgrx::pg_sys::{self, JoinType, Node, NodeTag, RTEKind, RangeTblEntry};

impl Reader<'_> {
    pub unsafe fn joined(&mut self, node: *mut Node) -> IfSupported<Joined> {
        pg_sys::check_stack_depth();
        if let Some(from) = list::cast::<pg_sys::FromExpr>(node, NodeTag::T_FromExpr) {
            let parts =
                list::pointers(from.fromlist).into_iter().map(|part| self.joined(part)).collect::<IfSupported<_>>()?;
            return Ok(Joined::Inner(parts, self.conditions(from.quals)?));
        }
        let Some(join) = list::cast::<pg_sys::JoinExpr>(node, NodeTag::T_JoinExpr) else {
            return Ok(Joined::Item((*node.cast::<pg_sys::RangeTblRef>()).rtindex as usize - 1));
        };
        let (left, right, on) = (self.joined(join.larg)?, self.joined(join.rarg)?, self.conditions(join.quals)?);
        Ok(match join.jointype {
            JoinType::JOIN_INNER => Joined::Inner(vec![left, right], on),
            JoinType::JOIN_RIGHT => Joined::Outer { sides: Box::new([right, left]), full: false, on },
            kind => Joined::Outer { sides: Box::new([left, right]), full: kind == JoinType::JOIN_FULL, on },
        })
    }

    /// A table is left for [`Self::finish_item`], when its columns are known.
    pub unsafe fn item(&mut self, index: usize) -> IfSupported<ItemKind> {
        let entry = self.level(0).entries[index];
        let generated = |sql, arguments| {
            let columns = list::pointers::<pg_sys::Var>(compat::expand_entry(entry, index + 1).1);
            let columns = columns.into_iter().map(|it| ((*it).varattno as usize, type_of(it.cast()))).collect();
            let rows = Scalar { kind: ScalarKind::Sql(sql, arguments), of: Type::integer() };
            ItemKind::Generated { rows, columns, has_ordinality: entry.funcordinality }
        };
        Ok(match entry.rtekind {
            RTEKind::RTE_SUBQUERY => ItemKind::Subquery(Box::new(self.query(&*entry.subquery)?)),
            RTEKind::RTE_CTE => ItemKind::Cte {
                name: text::owned(entry.ctename).unwrap_or_default(),
                levels_up: entry.ctelevelsup as usize,
            },
            // SQL has no way to write a row of `VALUES` without columns.
            RTEKind::RTE_VALUES if (*entry.eref).colnames.is_null() => {
                let count = list::cells(entry.values_lists).len();
                generated(sql!("(SELECT FROM pg_catalog.generate_series(1, {count}))", count), Vec::new())
            }
            RTEKind::RTE_VALUES => {
                let (mut rows, mut arguments) = (Vec::new(), Vec::new());
                for row in list::pointers(entry.values_lists) {
                    let first = arguments.len() + 1;
                    for value in list::pointers(row) {
                        arguments.push(self.expression(value)?);
                    }
                    rows.push(sql!("({row})", row = Sql::list((first..=arguments.len()).map(|n| sql!("${n}", n)))));
                }
                generated(sql!("(VALUES {rows})", rows = Sql::list(rows)), arguments)
            }
            RTEKind::RTE_FUNCTION => {
                let functions = list::items::<pg_sys::RangeTblFunction>(entry.functions);
                let calls = Sql::list(functions.iter().zip(1..).map(|(function, n)| function_item(function, n)));
                let ordinality = if entry.funcordinality { sql!(" WITH ORDINALITY") } else { Sql::default() };
                let arguments = functions.iter().map(|it| self.expression(it.funcexpr)).collect::<IfSupported<_>>()?;
                generated(sql!("ROWS FROM ({calls}){ordinality}", calls, ordinality), arguments)
            }
            RTEKind::RTE_TABLEFUNC => {
                let function = self.plain(entry.tablefunc.cast());
                let (sql, arguments) = self.opaque(function)?;
                generated(sql, arguments)
            }
            _ => ItemKind::Unused,
        })
    }

    pub unsafe fn finish_item(&mut self, index: usize, mut kind: ItemKind) -> IfSupported<Item> {
        let entry = self.level(0).entries[index];
        let whole_row =
            self.level(0).row_types.remove(&index).map(|of| self.whole_row(index, entry, of)).transpose()?;
        if entry.rtekind == RTEKind::RTE_RELATION && entry.relkind as u8 != pg_sys::RELKIND_VIEW {
            let table = Relation::new(entry.relid.to_u32());
            let (own, places) = (table.columns(), &self.level(0).mentioned);
            let mentioned =
                places.iter().filter_map(|&place| own.iter().find(|it| place == (index, it.number as usize)));
            let columns = mentioned.map(|it| (it.number as usize, it.name.clone(), it.declared_type())).collect();
            let indexed = table.indexes().into_iter().filter_map(|index| index.columns.into_iter().next()?).collect();
            let unique = table.indexes().into_iter().filter(|index| index.is_unique);
            let keys = unique.filter_map(|index| index.columns.into_iter().collect()).collect();
            let name = table.name().map_err(|error| Unsupported(error.to_string()))?;
            let not_null = table.with(|it| compat::not_null_columns(it.rd_att));
            kind = ItemKind::Table(Source { id: table.id(), name, keys, indexed, not_null }, columns);
        }
        Ok(Item { kind, whole_row })
    }

    unsafe fn whole_row(&mut self, index: usize, entry: &RangeTblEntry, of: Type) -> IfSupported<Scalar> {
        let (names, columns) = compat::expand_entry(entry, index + 1);
        let values = list::pointers(columns)
            .into_iter()
            .map(|column| self.expression(column))
            .collect::<IfSupported<Vec<_>>>()?;
        let sql = if of.class == Class::Pseudo {
            record_of(&list::strings(names))
        } else {
            of.cast(&sql!("ROW({list})", list = Sql::list((1..=values.len()).map(|n| sql!("${n}", n)))))
        };
        Ok(Scalar { kind: ScalarKind::Sql(sql, values), of })
    }
}

/// A `record` whose fields have these names, and the parameters as their values.
pub fn record_of(names: &[String]) -> Sql {
    let list = Sql::list(names.iter().zip(1usize..).map(|(name, n)| sql!("${n} AS {name}", n, name = Sql::name(name))));
    sql!("(SELECT \"whole row\" FROM (SELECT {list}) AS \"whole row\")", list)
}

/// One function of `ROWS FROM`, as the parameter with this number.
unsafe fn function_item(function: &pg_sys::RangeTblFunction, n: usize) -> Sql {
    let call = list::cast::<pg_sys::FuncExpr>(function.funcexpr, NodeTag::T_FuncExpr);
    // What is not printed as a call, such as a cast, has to be wrapped in one.
    let is_call = call.is_some_and(|it| it.funcformat == pg_sys::CoercionForm::COERCE_EXPLICIT_CALL)
        && clock::reading(function.funcexpr).is_none();
    let call = if is_call { sql!("${n}", n) } else { sql!("coalesce(${n})", n) };
    let names = list::strings(function.funccolnames).into_iter();
    let types = column_types(function.funccoltypes, function.funccoltypmods, function.funccolcollations);
    let columns = Sql::list(
        names.zip(&types).map(|(name, of)| sql!("{name} {of}", name = Sql::name(&name), of = of.declaration())),
    );
    if types.is_empty() { call } else { sql!("{call} AS ({columns})", call, columns) }
}

unsafe fn column_types(
    types: *mut pg_sys::List,
    modifiers: *mut pg_sys::List,
    collations: *mut pg_sys::List,
) -> Vec<Type> {
    let all = list::oids(types).into_iter().zip(list::cells(modifiers)).zip(list::oids(collations));
    all.map(|((of, modifier), collation)| describe_type((of, modifier.int_value, collation))).collect()
}

pub unsafe fn set_operation(node: *mut Node) -> SetOperation {
    pg_sys::check_stack_depth();
    let Some(operation) = list::cast::<pg_sys::SetOperationStmt>(node, NodeTag::T_SetOperationStmt) else {
        return SetOperation::Item((*node.cast::<pg_sys::RangeTblRef>()).rtindex as usize - 1);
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
            SetOperation::Combined { operator: SetOperator::Union, all, operands: inner, types: same }
                if operator == SetOperator::Union && (all || !operation.all) && same == types =>
            {
                operands.extend(inner)
            }
            other => operands.push(other),
        }
    }
    SetOperation::Combined { operator, all: operation.all, operands, types }
}
