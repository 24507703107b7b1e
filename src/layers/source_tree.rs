//! Reads the crate's own files, and finds which of them use which.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use syn::visit_mut::{self, VisitMut};

/// The names from the crate's root to a module or to an item, such as `["pg", "worker"]`.
pub type Route = Vec<String>;

#[derive(Default)]
pub struct File {
    pub text: String,
    /// Each `use` of the file as it is written, by the name that it brings in.
    imports: BTreeMap<String, Route>,
    /// The modules whose every item the file brings in.
    globs: Vec<Route>,
    /// The paths in the file's code, as they are written.
    paths: BTreeSet<Route>,
    /// The names of the file's own items.
    items: BTreeSet<String>,
}

pub struct SourceTree {
    /// By the route to its module.
    pub files: BTreeMap<Route, File>,
}

impl SourceTree {
    pub fn read() -> Self {
        let mut tree = Self { files: BTreeMap::new() };
        tree.add_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
        tree
    }

    fn add_folder(&mut self, folder: &Path, module: &[String]) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_string_lossy().to_string();
            let child = [module, &[name]].concat();
            if path.is_dir() {
                self.add_folder(&path, &child);
            } else if path.ends_with("mod.rs") {
                self.files.insert(module.to_vec(), File::read(&path));
            } else if path.extension() == Some("rs".as_ref()) && !path.ends_with("lib.rs") {
                self.files.insert(child, File::read(&path));
            }
        }
    }

    /// The files that define what this file names. A re-export counts as the file that it comes from.
    pub fn used_by(&self, module: &Route) -> BTreeSet<Route> {
        let file = &self.files[module];
        let mut used = BTreeSet::new();
        for path in &file.paths {
            let written = match file.imports.get(&path[0]) {
                Some(import) => [import, &path[1..]].concat(),
                None => path.clone(),
            };
            used.extend(self.defining_file(module, &written));
        }
        used.remove(module);
        used
    }

    /// Follows a path that is written in `module`. `None` if the path leads out of the crate.
    fn defining_file(&self, module: &[String], path: &[String]) -> Option<Route> {
        let Some((name, rest)) = path.split_first() else { return Some(module.to_vec()) };
        match name.as_str() {
            "crate" => return self.defining_file(&[], rest),
            "super" => return self.defining_file(&module[..module.len() - 1], rest),
            "self" => return self.defining_file(module, rest),
            _ => {}
        }
        let child = [module, std::slice::from_ref(name)].concat();
        if self.files.contains_key(&child) {
            return self.defining_file(&child, rest);
        }
        let file = self.files.get(module)?;
        if file.items.contains(name) {
            return Some(module.to_vec());
        }
        if let Some(import) = file.imports.get(name) {
            let is_other_crate = import[0] == *name;
            return if is_other_crate { None } else { self.defining_file(module, import) };
        }
        for glob in &file.globs {
            let child = [module, glob].concat();
            if self.files.contains_key(&child)
                && let Some(found) = self.defining_file(&child, path)
            {
                return Some(found);
            }
        }
        None
    }
}

impl File {
    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let mut syntax = syn::parse_file(&text).unwrap();
        let mut file = Self { text, ..Self::default() };
        for item in &mut syntax.items {
            match item {
                syn::Item::Use(import) => file.add_imports(&import.tree, &[]),
                // A module within a file holds its tests.
                syn::Item::Mod(_) => {}
                _ => {
                    file.items.extend(name_of(item));
                    file.visit_item_mut(item);
                }
            }
        }
        file
    }

    fn add_imports(&mut self, tree: &syn::UseTree, prefix: &[String]) {
        let extended = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (name, route) = match tree {
            syn::UseTree::Path(path) => return self.add_imports(&path.tree, &extended(&path.ident)),
            syn::UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_imports(tree, prefix)),
            syn::UseTree::Name(name) if name.ident == "self" => (prefix[prefix.len() - 1].clone(), prefix.to_vec()),
            syn::UseTree::Name(name) => (name.ident.to_string(), extended(&name.ident)),
            syn::UseTree::Rename(renamed) => (renamed.rename.to_string(), extended(&renamed.ident)),
            syn::UseTree::Glob(_) => return self.globs.push(prefix.to_vec()),
        };
        self.imports.insert(name, route);
    }
}

impl VisitMut for File {
    fn visit_path_mut(&mut self, path: &mut syn::Path) {
        let names: Route = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        // A single name that no `use` brings in is the file's own.
        if names.len() > 1 || self.imports.contains_key(&names[0]) {
            self.paths.insert(names);
        }
        visit_mut::visit_path_mut(self, path);
    }
}

fn name_of(item: &syn::Item) -> Option<String> {
    let name = match item {
        syn::Item::Const(constant) => &constant.ident,
        syn::Item::Enum(enumeration) => &enumeration.ident,
        syn::Item::Fn(function) => &function.sig.ident,
        syn::Item::Static(variable) => &variable.ident,
        syn::Item::Struct(structure) => &structure.ident,
        syn::Item::Trait(interface) => &interface.ident,
        syn::Item::Type(alias) => &alias.ident,
        _ => return None,
    };
    Some(name.to_string())
}
