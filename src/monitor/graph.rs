//! The tables with their sources, read from the catalog at once.

use crate::catalog::definitions::{self, Definition};
use crate::catalog::dependencies;
use crate::catalog::readers::{self, Subscription};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use std::collections::{BTreeMap, BTreeSet};

pub struct Table {
    pub definition: Definition,
    /// The tables and views that it reads, through views too.
    pub sources: Vec<Relation>,
    pub subscriptions: Vec<Subscription>,
}

pub struct Graph {
    pub tables: BTreeMap<Relation, Table>,
}

impl Graph {
    pub fn load() -> Result<Self> {
        let mut tables = BTreeMap::new();
        for definition in definitions::all()? {
            tables.insert(definition.table, Table { definition, sources: Vec::new(), subscriptions: Vec::new() });
        }
        for (reader, source) in dependencies::all()? {
            tables.entry(reader).and_modify(|table| table.sources.push(source));
        }
        for subscription in readers::all_subscriptions()? {
            tables.entry(subscription.reader).and_modify(|table| table.subscriptions.push(subscription));
        }
        Ok(Self { tables })
    }

    /// Only this table and those upstream of it.
    pub fn load_upstream(name: Relation) -> Result<Self> {
        let mut tables = BTreeMap::new();
        let mut unvisited = vec![name];
        snapshot::with(SnapshotKind::Latest, || {
            while let Some(name) = unvisited.pop() {
                if !tables.contains_key(&name)
                    && let Some(definition) = definitions::visible(name)?
                {
                    let sources = dependencies::visible_sources_of(name)?;
                    let subscriptions = readers::visible_subscriptions_of(name)?;
                    unvisited.extend(&sources);
                    tables.insert(name, Table { definition, sources, subscriptions });
                }
            }
            Ok(Self { tables })
        })
    }

    /// These tables and all upstream of them, each after its sources. The search stops at a table that `is_done`.
    /// In a cycle, which DDL on a view can make, one table comes before its source.
    pub fn upstream_first(&self, tables: &[Relation], is_done: impl Fn(Relation) -> bool) -> Vec<&Table> {
        let mut ordered = Vec::new();
        let mut seen = BTreeSet::new();
        let mut stack: Vec<(Relation, bool)> = tables.iter().map(|&name| (name, false)).collect();
        while let Some((name, are_sources_done)) = stack.pop() {
            let Some(table) = self.tables.get(&name) else { continue };
            if are_sources_done {
                ordered.push(table);
            } else if !is_done(name) && seen.insert(name) {
                stack.push((name, true));
                stack.extend(table.sources.iter().map(|&source| (source, false)));
            }
        }
        ordered
    }
}
