//! `docs/architecture.md` is true.

mod imports;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::process::Command;

use imports::{Import, circles, describe, imports};

const PAGE: &str = include_str!("../docs/architecture.md");

#[test]
fn a_module_imports_only_from_rows_below_its_own() {
    let rows = quoted_in_table("## Modules", 1);
    let listed: BTreeSet<String> = rows.concat().into_iter().map(str::to_owned).collect();
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut modules: BTreeSet<String> = names.map(|name| top_module(&name).to_owned()).collect();
    modules.retain(|module| module != "lib" && module != "main");
    assert_eq!(listed, modules, "the table should list the modules of src");

    assert_eq!(upward_imports(&rows, &our_imports()), BTreeSet::new());
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = our_imports();
    let found: String = circles(&imports).iter().map(|it| describe(it, &imports)).collect();
    assert!(found.is_empty(), "{found}");
}

#[test]
fn every_invariant_names_a_test_that_exists() {
    let named = quoted_in_table("## Invariants", 2);
    assert!(!named.is_empty());
    let (all, ignored) = (listed_tests(&[]), listed_tests(&["--ignored"]));
    for tests in named {
        assert!(!tests.is_empty(), "an invariant has no test");
        for test in tests {
            assert!(all.contains(test), "there is no test `{test}`");
            assert!(!ignored.contains(test), "`{test}` is ignored");
        }
    }
}

#[test]
fn a_circle_is_found_through_reexports_globs_and_macros() {
    let imports = imports_of(&[
        ("lib.rs", "mod a; mod b; mod c; mod outside; pub use a::First as Renamed;"),
        ("a/mod.rs", "mod first; pub use first::*;"),
        ("a/first.rs", "use crate::{b::{self}}; pub struct First(b::Second);"),
        ("b.rs", "pub struct Second; fn f() { vec![super::c::third()]; }"),
        ("c.rs", "use super::*; pub fn third() -> Renamed {}"),
        ("outside.rs", "use crate::b::Second;"),
    ]);
    assert_eq!(circles(&imports), BTreeSet::from([vec!["a/first.rs", "b.rs", "c.rs"]]));
}

#[test]
fn a_parent_and_its_child_make_a_circle_only_if_each_uses_the_other() {
    let circles_with = |code: &str| {
        let parent = format!("mod run; pub use run::run; pub struct Config; {code}");
        let child = "use super::Config; pub fn run(_: Config) {}";
        circles(&imports_of(&[("lib.rs", "mod a;"), ("a.rs", &parent), ("a/run.rs", child)])).len()
    };
    assert_eq!(circles_with(""), 0);
    assert_eq!(circles_with("fn f(run: u8) -> u8 { run }"), 0);
    assert_eq!(circles_with("#[cfg(test)] mod tests { use super::run::run; }"), 0);
    assert_eq!(circles_with("fn f() { run(Config) }"), 1);
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for code in [
        "use crate::high::High;",
        "use crate::{low::Low, high::{High}};",
        "use super::super::high;",
        "pub use crate::high::*;",
        "fn f(_: crate::High) {}",
        "#[cfg(test)] mod tests { use crate::high::High; }",
    ] {
        let imports = imports_of(&[
            ("lib.rs", "mod high; mod low; pub use high::High;"),
            ("high.rs", "pub struct High(crate::low::Low);"),
            ("low.rs", "mod inner; pub struct Low;"),
            ("low/inner.rs", code),
        ]);
        let expected = BTreeSet::from(["low/inner.rs imports high.rs".to_owned()]);
        assert_eq!(upward_imports(&[vec!["high"], vec!["low"]], &imports), expected, "{code}");
    }
}

fn our_imports() -> Vec<Import> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    imports(&|file| fs::read_to_string(source.join(file)).ok())
}

fn imports_of(files: &[(&str, &str)]) -> Vec<Import> {
    let files: HashMap<_, _> = files.iter().copied().collect();
    imports(&|file| files.get(file).map(|text| text.to_string()))
}

/// The imports from one module into another that is in the same row or a higher one.
fn upward_imports(rows: &[Vec<&str>], imports: &[Import]) -> BTreeSet<String> {
    // `lib.rs` is in no row, and `None` sorts above them all.
    let row = |module| rows.iter().position(|row| row.contains(&module));
    let mut upward = BTreeSet::new();
    for Import { from, to, .. } in imports {
        let (importer, imported) = (top_module(from), top_module(to));
        if importer != imported && imported != "lib" && row(imported) <= row(importer) {
            upward.insert(format!("{from} imports {to}"));
        }
    }
    upward
}

fn top_module(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

/// The full names of this binary's tests, as its harness lists them.
fn listed_tests(flags: &[&str]) -> BTreeSet<String> {
    let mut harness = Command::new(std::env::current_exe().unwrap());
    let output = harness.arg("--list").args(flags).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let list = String::from_utf8(output.stdout).unwrap();
    list.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect()
}

/// The words in backticks in one column of the table under `heading`, row by row.
fn quoted_in_table(heading: &str, column: usize) -> Vec<Vec<&'static str>> {
    let section = PAGE.split(heading).nth(1).unwrap().split("\n## ").next().unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| "));
    let quoted = |row: &'static str| {
        row.split('|').nth(column).unwrap().split('`').skip(1).step_by(2).collect()
    };
    rows.skip(1).map(quoted).collect()
}
