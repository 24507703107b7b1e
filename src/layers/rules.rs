//! The rules that `docs/architecture.md` gives for the layers.

use super::source_tree::{Route, SourceTree};
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

/// The layers before this one have no pgrx, so their tests need no server.
const FIRST_LAYER_WITH_PGRX: &str = "pg";

const MOST_FILES_IN_A_CYCLE: usize = 4;

/// The place of a module's layer among the declarations in `lib.rs`.
fn rank(module: &[String]) -> usize {
    let declaration = format!("mod {};", module[0]);
    include_str!("../lib.rs").lines().position(|line| line == declaration).unwrap()
}

/// The files of the product that have this text.
fn files_with(text: &str) -> Vec<Route> {
    let files = SourceTree::read().files.into_iter();
    files.filter(|(module, file)| module[0] != "layers" && file.text.contains(text)).map(|(module, _)| module).collect()
}

#[test]
fn a_layer_uses_only_those_before_it() {
    let tree = SourceTree::read();
    let mut uses_between_layers = 0;
    for module in tree.files.keys() {
        for used in tree.used_by(module) {
            assert!(rank(&used) <= rank(module), "{} uses {}", module.join("::"), used.join("::"));
            uses_between_layers += usize::from(used[0] != module[0]);
        }
    }
    assert!(uses_between_layers > tree.files.len());
}

#[test]
fn only_a_few_files_use_each_other_in_a_circle() {
    let tree = SourceTree::read();
    let mut graph: DiGraphMap<&Route, ()> = DiGraphMap::new();
    for module in tree.files.keys() {
        for used in tree.used_by(module) {
            let (used, _) = tree.files.get_key_value(&used).unwrap();
            graph.add_edge(module, used, ());
        }
    }
    for cycle in tarjan_scc(&graph) {
        assert!(cycle.len() <= MOST_FILES_IN_A_CYCLE, "these files use each other: {cycle:?}");
    }
}

#[test]
fn the_pure_layers_have_no_pgrx() {
    let first_with_pgrx = rank(&[FIRST_LAYER_WITH_PGRX.to_string()]);
    for module in files_with("pgrx::") {
        assert!(rank(&module) >= first_with_pgrx, "{} uses pgrx", module.join("::"));
    }
}

/// The executor's hook has to be declared with each version's own arguments.
#[test]
fn only_compat_and_the_executors_hook_know_of_postgresqls_versions() {
    for module in files_with("feature = \"pg1") {
        let name = module.join("::");
        assert!(
            name.starts_with("pg::ffi::compat") || name == "stream::raw::executor",
            "{name} depends on the version"
        );
    }
}

#[test]
fn a_feature_allows_unsafe_code_only_in_its_raw_folder() {
    let allowance = "allow(unsafe_code)]";
    let tree = SourceTree::read();
    for module in files_with(allowance) {
        for allowed in tree.files[&module].text.split(allowance).skip(1) {
            let declaration = allowed.trim_start().lines().next().unwrap();
            assert!(declaration.ends_with("mod raw;"), "{} allows unsafe code", module.join("::"));
        }
    }
}
