//! Checks the rules on which layer may use what.

use std::fs;
use std::path::{Path, PathBuf};

/// These run under plain `cargo test`, without a server.
const PURE: [&str; 8] = ["error", "sql", "options", "frontier", "timing", "plan", "physical", "delta"];

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// The layers in the order of `lib.rs`, each with the names and texts of its files.
fn layers() -> Vec<(String, Vec<(PathBuf, String)>)> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let names = include_str!("lib.rs").lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    let read = |name: &str| {
        files_under(&source.join(name)).into_iter().map(|it| (it.clone(), fs::read_to_string(it).unwrap())).collect()
    };
    names.filter(|name| source.join(name).is_dir()).map(|name| (name.to_string(), read(name))).collect()
}

/// The first name of each path that starts at `crate::`, alone or in braces.
fn used_layers(text: &str) -> Vec<&str> {
    let paths = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.map(|path| path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()).collect()
}

#[test]
fn a_layer_uses_only_those_before_it() {
    let layers = layers();
    assert!(layers.len() > PURE.len());
    for (index, (_, files)) in layers.iter().enumerate() {
        for (path, text) in files {
            let later = layers[index + 1..].iter().find(|(name, _)| used_layers(text).contains(&name.as_str()));
            assert_eq!(later.map(|(name, _)| name), None, "{} uses a later layer", path.display());
        }
    }
}

#[test]
fn only_pg_is_unsafe_or_knows_of_versions_and_the_pure_layers_have_no_pgrx() {
    for (layer, files) in layers() {
        let mut banned =
            if layer == "pg" { vec![] } else { vec!["unsafe {", "unsafe fn", "unsafe impl", "feature = \"pg1"] };
        banned.extend(PURE.contains(&layer.as_str()).then_some("pgrx::"));
        for (path, text) in files {
            assert_eq!(banned.iter().find(|word| text.contains(**word)), None, "in {}", path.display());
        }
    }
}
