//! The `code` filter: the program that a reply gives, without its drafts, examples and output.

mod fence;
mod item;

use std::collections::HashSet;

use self::fence::Block;
use self::item::{Item, Kind, items, names};

const NOT_PROGRAMS: &str = "console csv diff json log markdown md none out output plain plaintext \
                            pycon stdout terminal text toml txt yaml";
const OUTPUT_CAPTIONS: &str = "gives input output outputs prints produces returns";
const LAUNCHERS: &str =
    "bash cargo chmod gcc go java javac node npm pip pip3 pytest python python3 sh";
const READING_INPUT: &str = "cin input readline scanf stdin";

/// The last block that defines something other than tests, with what it lacks from earlier blocks.
/// Where nothing is defined, it is the last of the blocks that look most like a program, and with
/// no block, all of `text`. `extension` is that of the file that the code is for.
pub fn extract(text: &str, extension: Option<&str>) -> String {
    let mut blocks = fence::blocks(text);
    if blocks.len() < 2 {
        return blocks.pop().map_or_else(|| text.to_owned(), |block| block.code);
    }
    if let Some(wanted) = extension.map(language)
        && blocks.iter().any(|block| language(&block.tag) == wanted)
    {
        blocks.retain(|block| block.tag.is_empty() || language(&block.tag) == wanted);
    }
    let programs: Vec<_> = blocks.iter().filter(|block| likeness(block) > 0).collect();
    let Some(last) = last_solution(&programs) else {
        let best = blocks.iter().max_by_key(|block| likeness(block));
        return best.map(|block| block.code.clone()).unwrap_or_default();
    };
    let solution = programs[last];
    let is_same_language = |block: &&Block<'_>| {
        block.tag.is_empty()
            || solution.tag.is_empty()
            || language(&block.tag) == language(&solution.tag)
    };
    let earlier: Vec<_> = programs[..last].iter().copied().filter(is_same_language).collect();
    complete(&solution.code, &earlier)
}

fn language(tag: &str) -> &str {
    match tag {
        "python" | "python3" | "py3" => "py",
        "javascript" | "mjs" | "node" => "js",
        "typescript" => "ts",
        "bash" | "shell" | "zsh" => "sh",
        "c++" | "cc" | "cxx" => "cpp",
        "rust" => "rs",
        "ruby" => "rb",
        "golang" => "go",
        other => other,
    }
}

/// How much a block looks like a program: 0 for output, a session at a prompt, or how to run one.
fn likeness(block: &Block<'_>) -> u8 {
    let code = block.code.trim_start();
    if code.is_empty() || code.starts_with(">>>") || code.starts_with("$ ") {
        return 0;
    }
    let launches = code.starts_with("./")
        || code.split_whitespace().next().is_some_and(|word| is_in(LAUNCHERS, word));
    let caption = block.caption.to_lowercase();
    let is_output = names(&caption).last().is_some_and(|word| is_in(OUTPUT_CAPTIONS, word));
    match language(&block.tag) {
        "" | "sh" if launches => 0,
        "" if is_output && definitions(&items(code)).next().is_none() => 0,
        "" => 1,
        "sh" => 2,
        tag if is_in(NOT_PROGRAMS, tag) => 0,
        _ => 3,
    }
}

fn last_solution(blocks: &[&Block<'_>]) -> Option<usize> {
    let (mut defined, mut last) = (HashSet::new(), None);
    for (index, block) in blocks.iter().enumerate() {
        let items = items(&block.code);
        let uses_earlier = |text: &str| names(text).any(|name| defined.contains(name));
        let own: Vec<_> = definitions(&items).collect();
        let is_solution = if own.is_empty() {
            // A script that stands alone replaces what came before it.
            last.is_some() && reads_input(&block.code) && !uses_earlier(&block.code)
        } else {
            let imports_it =
                items.iter().any(|it| it.kind == Kind::Import && uses_earlier(it.text));
            let tests_it = own.iter().all(|name| is_test(name));
            if own.iter().any(|name| defined.contains(name)) {
                !is_stub(&block.code)
            } else {
                !(imports_it || (tests_it && uses_earlier(&block.code)))
            }
        };
        if is_solution {
            last = Some(index);
            defined.extend(own);
        }
    }
    last
}

/// Puts before `solution` the earlier definitions that it does not replace, and the imports and
/// variables that any of them use.
fn complete(solution: &str, earlier: &[&Block<'_>]) -> String {
    let own = items(solution);
    let mut defined: HashSet<_> = definitions(&own).collect();
    let is_script = defined.is_empty();
    let mut used: HashSet<_> = names(solution).collect();
    let mut seen: HashSet<_> = own.iter().map(|item| item.text.trim()).collect();
    let mut kept = Vec::new();
    for block in earlier.iter().rev() {
        let items = items(&block.code);
        let is_draft = definitions(&items).any(|name| defined.contains(name));
        let variables = items.iter().filter_map(|item| match item.kind {
            Kind::Assignment(name) if used.contains(name) => Some(name),
            _ => None,
        });
        let variables: HashSet<_> = variables.collect();
        for Item { text, kind } in items.into_iter().rev() {
            // What calls a later definition is an example, and could not run before it.
            let can_run = !reads_input(text) && !names(text).any(|name| defined.contains(name));
            let is_needed = match kind {
                Kind::Definition(name) => {
                    (used.contains(name) || !(is_script || is_test(name))) && defined.insert(name)
                }
                Kind::Assignment(name) => can_run && used.contains(name),
                Kind::Import if text.starts_with("#include") || text.contains('*') => !is_draft,
                Kind::Import => can_run && imported(text).any(|name| used.contains(name)),
                // A loop may fill a table that the solution uses.
                Kind::Other => {
                    let is_example = names(text).any(|name| is_in("assert print", name));
                    let fills = names(text).any(|name| variables.contains(name));
                    fills && can_run && !is_draft && !is_example
                }
            };
            if is_needed && seen.insert(text.trim()) {
                used.extend(names(text));
                kept.push(text);
            }
        }
    }
    kept.reverse();
    // Python takes these only at the start of a file.
    let (first, rest): (Vec<_>, Vec<_>) =
        own.iter().map(|item| item.text).partition(|text| text.contains("from __future__ "));
    if kept.is_empty() { solution.to_owned() } else { [first, kept, rest].concat().concat() }
}

fn definitions<'a>(items: &[Item<'a>]) -> impl Iterator<Item = &'a str> {
    items.iter().filter_map(|item| match item.kind {
        Kind::Definition(name) => Some(name),
        _ => None,
    })
}

fn imported(import: &str) -> impl Iterator<Item = &str> {
    let code = import.lines().map(|line| line.split('#').next().unwrap_or_default());
    code.flat_map(names).filter(|name| !is_in("as from import use using", name))
}

fn is_test(name: &str) -> bool {
    let name = name.to_lowercase();
    let affixes = ["test", "tests", "demo", "example"];
    affixes.iter().any(|affix| name.starts_with(affix) || name.ends_with(&format!("_{affix}")))
}

/// A signature that is repeated to talk about it.
fn is_stub(code: &str) -> bool {
    code.trim().lines().nth(2).is_none()
        && ["...", ":"].iter().any(|end| code.trim().ends_with(end))
}

fn reads_input(code: &str) -> bool {
    names(code).any(|name| is_in(READING_INPUT, name))
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests;
