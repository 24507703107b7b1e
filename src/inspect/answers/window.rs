//! A window function's result is open where it depends on the order of rows that tie.

use super::call::Call;
use super::leeway::{Answers, Doubt, Leeway, Outputs, any};
use super::peers::{Peers, peers, whole_partition};
use crate::inspect::desk::image;
use crate::plan::{FrameUnit, NodeId, Over, Plan, Ranking, Window, WindowCall, WindowKind};
use crate::sql::{Sql, sql};

/// Each row of a tie lists the values of all its peers. In a larger tie, any value is allowed.
const MOST_LISTED_PEERS: i32 = 100;

pub fn window(plan: &Plan, id: NodeId, window: &Window, input: &Answers) -> Answers {
    let mut over = window.over.clone();
    // More sort keys would change a frame that reads peers.
    if window.calls.iter().all(|call| !call.follows_order || counts_rows(call)) {
        over.order.extend(window.ties.iter().cloned());
    }
    let peers = peers(&over, input);
    let partition = whole_partition(&over.partition);

    let mut outputs = Outputs::default();
    plan[window.input].columns.iter().for_each(|&column| outputs.pass_on(column, input));
    let mut listed = vec![sql!("*")];
    for call in &window.calls {
        let mut function = Function { plan, id, call, peers: &peers, partition: &partition, listed: &mut listed };
        let doubt = function.doubt();
        let mut is_wild = Vec::new();
        if peers.may_be_unsettled {
            is_wild.push(sql!("is_unsettled"));
        }
        let open_arguments = any(input.open_among(call.call.columns()));
        is_wild.extend(open_arguments.map(|open| sql!("bool_or({open}) OVER ({partition})", open, partition)));
        if peers.is_blurred && !call.follows_order && !call.frame.is_whole_partition() {
            is_wild.push(depends_on_equal_keys(call, &partition));
        }
        outputs.add(
            call.column,
            &sql!("{call}{over}", call = call.call, over = over_clause(call)),
            Doubt::widened(doubt, is_wild),
        );
    }
    let query = sql!(
        "SELECT {list} FROM (SELECT {listed} FROM {rows}) AS listed
         WINDOW ordered AS ({ordered}), placed AS ({placed})",
        list = outputs.list(&sql!("sure, CASE WHEN NOT is_unsettled THEN tie END AS choice, peers AS quota")),
        listed = Sql::list(listed),
        rows = peers.rows,
        ordered = window.over.to_sql(None),
        placed = Over { partition: over.partition, order: Vec::new() }.to_sql(Some(sql!("place")))
    );
    Answers { choices_of: Some(id), ..outputs.into_answers(query, input.has_optional_rows) }
}

/// Whether the call goes by the places of rows, and not by which of them are peers.
fn counts_rows(call: &WindowCall) -> bool {
    let has_no_frame = call.numbers_rows() || matches!(call.kind, WindowKind::Neighbour(_) | WindowKind::OfPartition);
    call.follows_order && (has_no_frame || !call.frame.reads_peers())
}

fn over_clause(call: &WindowCall) -> Sql {
    let window = if counts_rows(call) { sql!("placed") } else { sql!("ordered") };
    sql!(" OVER ({window}{frame})", window, frame = call.frame.to_sql())
}

/// The condition that the result depends on whether the rows of a tie are equal in a sort key that is open.
fn depends_on_equal_keys(call: &WindowCall, partition: &Sql) -> Sql {
    if call.frame.offsets().next().is_some() {
        sql!("true")
    } else if call.as_ranking() == Some(Ranking::DenseRank) {
        sql!("bool_or(peers > 1) OVER ({partition})", partition)
    } else {
        sql!("peers > 1")
    }
}

struct Function<'a> {
    plan: &'a Plan,
    id: NodeId,
    call: &'a WindowCall,
    peers: &'a Peers,
    partition: &'a Sql,
    /// The columns to compute before the calls.
    listed: &'a mut Vec<Sql>,
}

impl Function<'_> {
    fn doubt(&mut self) -> Option<Doubt> {
        let parts = Call::new(&self.call.call);
        let over = over_clause(self.call);
        let is_tied = sql!("(peers > 1)");
        match self.call.kind {
            _ if self.call.numbers_rows() => {
                let hint = sql!("CAST(ARRAY[first_place, last_place] AS float8[])");
                Some(Doubt { leeway: Leeway::Place(self.id), is_open: is_tied, hint })
            }
            WindowKind::Ranking(_) => None,
            WindowKind::OfPartition if !self.call.follows_order => None,
            WindowKind::OfPartition if parts.name == "ntile" => Some(self.tile()),
            WindowKind::OfPartition => {
                Some(Doubt::anything_if(sql!("bool_or(peers > 1) OVER ({partition})", partition = self.partition)))
            }
            WindowKind::Neighbour(rows) => Some(self.neighbour(rows, &parts)),
            WindowKind::Nth(number) => Some(self.picked(&parts, |value| {
                sql!("nth_value({value}, {number}){over}", value, number = number as i32, over)
            })),
            WindowKind::Last => Some(self.picked(&parts, |value| sql!("last_value({value}){over}", value, over))),
            _ => self.aggregate(&parts, &over),
        }
    }

    /// Adds a column that is computed before the calls, and gives its name.
    fn list(&mut self, value: Sql) -> Sql {
        let name = sql!("listed_{number}", number = self.listed.len());
        self.listed.push(sql!("{value} AS {name}", value, name));
        name
    }

    /// A column with the images of the first argument in all the rows of the tie.
    fn values_of_peers(&mut self, parts: &Call) -> Sql {
        let image = image(&parts.values[..1]);
        self.list(sql!(
            "array_agg({image}) FILTER (WHERE peers <= {most}) OVER (PARTITION BY tie)",
            image,
            most = MOST_LISTED_PEERS
        ))
    }

    fn tile(&mut self) -> Doubt {
        let partition = self.partition;
        let tile = self.list(sql!("{call} OVER ({partition} ORDER BY place)", call = self.call.call, partition));
        let [low, high] =
            [sql!("min"), sql!("max")].map(|end| sql!("{end}({tile}) OVER (PARTITION BY tie)", end, tile));
        let hint = sql!("CAST(ARRAY[{low}, {high}] AS float8[])", low, high);
        Doubt { leeway: Leeway::Between, is_open: sql!("({low} < {high})", low, high), hint }
    }

    /// The next row is one of the row's own tie, or of the next tie.
    fn neighbour(&mut self, rows: i64, parts: &Call) -> Doubt {
        let is_open = sql!("(peers > 1 OR lead(peers, {rows}) OVER placed > 1)", rows);
        let distance = match rows {
            1 => sql!("CAST(last_place - place + 1 AS integer)"),
            -1 => sql!("CAST(first_place - place - 1 AS integer)"),
            _ => return Doubt::anything_if(is_open),
        };
        let values = self.values_of_peers(parts);
        let default = parts.values.get(2).cloned().unwrap_or_else(|| self.plan.type_of(self.call.column).null());
        let next = sql!(
            "lead({values}, {distance}, ARRAY[{default}]) OVER placed",
            values,
            distance,
            default = image(&[default])
        );
        // No row is its own neighbour.
        let own = sql!("array_position({values}, {image})", values, image = image(&parts.values[..1]));
        let hint = sql!(
            "CASE WHEN peers = 1 THEN {next}
                  WHEN {values} IS NOT NULL AND {next} IS NOT NULL
                  THEN {values}[:{own} - 1] || {values}[{own} + 1:] || {next} END",
            own,
            next,
            values
        );
        Doubt { leeway: Leeway::OneOf, is_open, hint }
    }

    /// `pick` gives a column's value in the row that the call picks from its frame.
    fn picked(&mut self, parts: &Call, pick: impl Fn(Sql) -> Sql) -> Doubt {
        let is_open = sql!("({peers} > 1)", peers = pick(sql!("peers")));
        let doubt = Doubt { leeway: Leeway::OneOf, is_open, hint: pick(self.values_of_peers(parts)) };
        let moves = self.frame_moves();
        Doubt::widened(Some(doubt), moves).unwrap_or_else(|| Doubt::anything_if(sql!("true")))
    }

    /// The conditions under which the frame depends on the row's own place in its tie.
    fn frame_moves(&self) -> Vec<Sql> {
        let frame = &self.call.frame;
        let goes_by_place = frame.unit == FrameUnit::Rows || frame.exclusion.is_some() || self.peers.is_blurred;
        if goes_by_place && !frame.is_whole_partition() { vec![sql!("peers > 1")] } else { Vec::new() }
    }

    fn aggregate(&mut self, parts: &Call, over: &Sql) -> Option<Doubt> {
        let call = self.call;
        let mut has_other_rows = Vec::new();
        if call.frame.unit == FrameUnit::Rows && call.follows_order {
            has_other_rows = self.frame_moves();
            has_other_rows
                .push(sql!("first_value(place > first_place){over} OR last_value(place < last_place){over}", over));
        }
        let of = self.plan.type_of(call.column);
        let doubt = if !parts.ignores_order() {
            let is_open = sql!("bool_or(peers > 1){over}", over);
            Some(match parts.pieces(&call.call) {
                Some(pattern) => Doubt { leeway: Leeway::Shuffled, is_open, hint: pattern },
                None => Doubt::anything_if(is_open),
            })
        } else if parts.picks_by_order() && !of.equal_is_identical {
            let value = &parts.values[0];
            let own = image(&[value]);
            let differs = self.list(sql!("{own} <> first_value({own}) OVER (PARTITION BY {value})", own, value));
            Some(Doubt::equal_if(sql!("bool_or({differs}) OVER ({partition})", differs, partition = self.partition)))
        } else {
            parts.rounding(&sql!("{call}{over}", call = call.call, over), of, over)
        };
        Doubt::widened(doubt, has_other_rows)
    }
}
