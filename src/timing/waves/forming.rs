//! Makes the waves for the tables that were chosen.
//!
//! Targets that share a table upstream go into one wave, so that table is refreshed once for all of them. Targets that
//! share none go into separate waves, and never wait for each other.

use super::graph::Table;
use super::step::{Member, Stage, Wave};
use std::rc::Rc;

/// The positions of the tables of each wave, in their order.
pub(super) fn group<Id>(tables: &[Table<Id>], targets: &[usize]) -> Vec<Vec<usize>> {
    let mut is_ungrouped = vec![false; tables.len()];
    for &target in targets {
        is_ungrouped[target] = true;
    }
    for (position, table) in tables.iter().enumerate().rev() {
        is_ungrouped[position] |= table.readers.iter().any(|&reader| is_ungrouped[reader]);
    }
    let mut groups = Vec::new();
    for &target in targets {
        let mut group = Vec::new();
        let mut unvisited = vec![target];
        while let Some(position) = unvisited.pop() {
            if std::mem::take(&mut is_ungrouped[position]) {
                group.push(position);
                unvisited.extend(tables[position].inputs.iter().chain(&tables[position].readers));
            }
        }
        if !group.is_empty() {
            group.sort();
            groups.push(group);
        }
    }
    groups
}

/// Makes the tables of a group the members of the wave. Gives the positions of the tables of its first step.
pub(super) fn enrol<Id>(tables: &mut [Table<Id>], group: &[usize], wave: &Rc<Wave>) -> Vec<usize> {
    let mut first_step = Vec::new();
    for &position in group.iter().rev() {
        let table = &tables[position];
        let mut goes_first = table.goes_first();
        let mut is_exact = table.has_several_sources();
        let mut deadline = table.deadline();
        for reader in table.readers.iter().filter_map(|&reader| tables[reader].member_of(wave.number)) {
            goes_first |= reader.stage == Stage::Ready;
            is_exact |= reader.is_exact;
            deadline = deadline.min(reader.deadline);
        }
        let member = if goes_first {
            first_step.push(position);
            Member::new(wave, Stage::Ready, deadline, false)
        } else {
            Member::new(wave, Stage::Waiting(table.inputs.len()), deadline, is_exact)
        };
        tables[position].member = Some(member);
    }
    first_step.reverse();
    first_step
}

/// Adds a table to the wave that its one input is in.
pub(super) fn follow<Id>(tables: &mut [Table<Id>], position: usize) {
    let table = &tables[position];
    let Some(input) = &tables[table.inputs[0]].member else { return };
    tables[position].member = Some(Member::new(&input.wave, Stage::Waiting(1), table.deadline(), false));
}
