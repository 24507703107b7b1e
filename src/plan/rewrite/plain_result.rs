//! Takes the maps that only rename columns off the top of a plan.
//!
//! ```sql
//! WITH final AS (SELECT city, count(*) FROM sales GROUP BY city) SELECT * FROM final
//! ```
//!
//! Most dbt models end like this. With the group as the root, the dynamic table can be that group's state table, and
//! needs no copy of its rows.

use crate::plan::{Col, Expr, Op, Plan};

pub fn drop_last_renames(plan: &mut Plan) {
    while let Op::Map { input, computed } = &plan[plan.root].op
        && !plan.is_shared(*input)
        && let Some(originals) = originals_of_outputs(plan, computed)
    {
        plan.root = *input;
        plan.outputs = originals;
    }
}

/// The column that each output is a copy of, if they are all copies, and each of another column.
fn originals_of_outputs(plan: &Plan, computed: &[(Col, Expr)]) -> Option<Vec<Col>> {
    let mut originals = Vec::new();
    for &output in &plan.outputs {
        let original = Expr::from(output).inline(computed).as_column()?;
        if originals.contains(&original) || plan.type_of(original) != plan.type_of(output) {
            return None;
        }
        originals.push(original);
    }
    Some(originals)
}
