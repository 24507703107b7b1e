//! A recursive CTE, whose inputs must have a single answer.

use super::leeway::Answers;
use crate::delta::clauses::columns_and;
use crate::error::{Error, Result};
use crate::plan::{Col, Derivations, Loop, Plan};
use crate::sql::{Sql, sql};

/// A query for the loop's rows. `inputs` are its base, and its step over `last_round`.
pub fn rows(plan: &Plan, looped: &Loop, inputs: &[Answers]) -> Result<Sql> {
    if !inputs.iter().all(Answers::is_single) {
        return Err(Error::InvalidQuery("recurses over rows that tie".into()));
    }
    let (union, columns, others) = match looped.distinct {
        None => (sql!("UNION ALL"), looped.input_columns(), Vec::new()),
        Some(Derivations { shown, .. }) => {
            let level = sql!("CAST(0 AS bigint) AS {level}", level = looped.level);
            (sql!("UNION"), looped.values.clone(), vec![level, sql!("true AS {shown}", shown)])
        }
    };
    let typed =
        |&column: &Col| sql!("{value} AS {column}", value = plan.type_of(column).cast(&column.to_sql()), column);
    Ok(sql!(
        "WITH RECURSIVE rounds AS (
             SELECT {typed} FROM {base} {union}
             (WITH last_round AS (SELECT {all} FROM rounds) SELECT {typed} FROM {step})
         ) SELECT {all} FROM rounds",
        typed = Sql::list(columns.iter().map(typed)),
        all = columns_and(&columns, others),
        base = inputs[0].item(),
        step = inputs[1].item(),
        union
    ))
}
