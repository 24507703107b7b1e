//! Lowers the columns that `SEARCH` and `CYCLE` add to a recursive CTE.
//!
//! These columns hold records, which no table can store. So the loop keeps the fields, and the records are made from
//! those wherever they are read. For `CYCLE a, b`, the path `{(1,x),(2,y)}` is stored as `{1,2}` and `{x,y}`.

use crate::plan::{Col, Expr, Plan};
use crate::query::syntax::{IfSupported, Trace, unsupported};
use crate::sql::{Class, Sql, Type, sql};

/// A column that goes round a loop, and that the query does not have.
pub struct Hidden {
    pub column: Col,
    /// Its value in the base.
    pub first: Expr,
    /// Its value in the step. There `column` is its value in the round before.
    pub next: Expr,
}

impl Hidden {
    /// Counts the rounds from 0.
    pub fn counter(plan: &mut Plan) -> Self {
        let column = plan.column(Type::bigint());
        Self { column, first: Expr::constant(sql!("CAST(0 AS bigint)")), next: Expr::new(sql!("($1 + 1)"), [column]) }
    }
}

/// The trace's value, as an expression over the CTE's `columns` and over further ones, which are added to `hidden`.
pub fn lower(plan: &mut Plan, trace: &Trace, columns: &[Col], hidden: &mut Vec<Hidden>) -> IfSupported<Expr> {
    let mut names: Vec<Sql> = trace.fields.iter().map(|(_, name)| Sql::name(name)).collect();
    let mut fields: Vec<Col> = trace.fields.iter().map(|(position, _)| columns[*position]).collect();
    if !trace.is_path {
        let depth = Hidden::counter(plan);
        names.insert(0, Sql::name("*DEPTH*"));
        fields.insert(0, depth.column);
        hidden.push(depth);
        let list = Sql::list((1usize..).zip(names).map(|(number, name)| sql!("${number} AS {name}", number, name)));
        return Ok(Expr::new(sql!("(SELECT \"*ROW*\" FROM (SELECT {list}) AS \"*ROW*\")", list), fields));
    }

    let mut arrays = Vec::new();
    for field in fields {
        let array = path_of(plan, field)?;
        arrays.push(array.column);
        hidden.push(array);
    }
    let list = Sql::list((1usize..).zip(names).map(|(number, name)| sql!("${number}[place] AS {name}", number, name)));
    let records = sql!("SELECT {list} FROM pg_catalog.generate_subscripts($1, 1) AS place", list);
    Ok(Expr::new(sql!("ARRAY(SELECT \"*ROW*\" FROM ({records}) AS \"*ROW*\")", records), arrays))
}

/// An array of the values that the column has had in each round.
fn path_of(plan: &mut Plan, field: Col) -> IfSupported<Hidden> {
    let element = plan.type_of(field).clone();
    if element.name.as_str().ends_with("[]") || element.class == Class::Pseudo {
        return unsupported("an array or a record as a column of SEARCH or CYCLE in a recursive CTE");
    }
    let name = sql!("{element}[]", element = element.name);
    let of = Type { name, class: Class::Other, equals: Some(sql!("=")), width: None, ..element };
    let column = plan.column(of.clone());
    let first = Expr::new(of.cast(&sql!("ARRAY[$1]")), [field]);
    let next = Expr::new(of.cast(&sql!("pg_catalog.array_cat($1, ARRAY[$2])")), [column, field]);
    Ok(Hidden { column, first, next })
}
