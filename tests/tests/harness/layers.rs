//! Imports between the harness's modules run one way, in the order of the table in `docs/architecture.md`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The modules, lowest first.
fn documented_order() -> Vec<&'static str> {
    let page = include_str!("../../../docs/architecture.md");
    let rows = page.lines().skip_while(|line| !line.starts_with("| module |")).skip(2);
    rows.map_while(|row| row.strip_prefix('|')?.split('|').next()).flat_map(words).collect()
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    let entries = fs::read_dir(&path).map(|entries| entries.flat_map(|entry| files(entry.unwrap().path())));
    entries.map_or(vec![path], Iterator::collect)
}

/// The first name of each path that starts with `crate::`, as in `crate::{run, Subject}`.
fn imports(source: &str) -> Vec<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let names = code.split("crate::").skip(1).flat_map(|rest| {
        let paths = rest
            .strip_prefix('{')
            .map_or(vec![rest], |list| list.split('}').next().unwrap().split(',').collect());
        paths.into_iter().filter_map(|path| words(path).next())
    });
    names.map(String::from).collect()
}

#[test]
fn a_module_imports_only_those_before_it() {
    let (source, order) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../harness/src"), documented_order());
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    // What the root re-exports counts as the module that it comes from.
    let mut homes = BTreeMap::new();
    for line in root.lines().filter_map(|line| line.strip_prefix("pub use ")) {
        homes.extend(words(line).skip(1).map(|name| (name, words(line).next().unwrap())));
    }
    let rank = |name: &str| order.iter().position(|module| module == homes.get(name).unwrap_or(&name));

    let mut checked = 0;
    for file in files(source.clone()).into_iter().filter(|file| !file.ends_with("lib.rs")) {
        let module = words(file.strip_prefix(&source).unwrap().to_str().unwrap()).next().unwrap();
        let own = rank(module).unwrap_or_else(|| panic!("docs/architecture.md does not list `{module}`"));
        for name in imports(&fs::read_to_string(&file).unwrap()) {
            assert!(rank(&name) <= Some(own), "{} imports `{name}`, which comes after it", file.display());
            checked += usize::from(rank(&name).is_some());
        }
    }
    assert!(checked > 200, "only {checked} imports were found");
}
