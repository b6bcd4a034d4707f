//! Which files of a crate use which, read from its source.
//!
//! Every `use` and every path is followed through re-exports to the file that defines the item.
//! Method calls are not followed, since that would need types.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use syn::buffer::{Cursor, TokenBuffer};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, UseTree, Visibility};

/// One file's mention of something that another file defines. Files are relative to `src`.
pub struct Import {
    pub from: String,
    pub to: String,
    pub path: String,
    /// False in test code, for a `pub use`, and where the path only names a module.
    pub is_dependency: bool,
}

/// The imports of the crate whose root is `lib.rs`. `read` gives the text of a file, if it exists.
pub fn imports(read: &dyn Fn(&str) -> Option<String>) -> Vec<Import> {
    let mut scanner = Scanner {
        read,
        modules: Modules::default(),
        mentions: Vec::new(),
        module: Vec::new(),
        is_test: false,
        variables: HashSet::new(),
    };
    scanner.scan_file(&["lib.rs".to_owned()]);

    let Scanner { modules, mentions, .. } = scanner;
    let mut imports = Vec::new();
    for Mention { module, path, is_dependency } in mentions {
        let (defining, is_dependency) = match modules.resolve(&module, &path, &mut Vec::new()) {
            Some(Target::ItemIn(defining)) => (defining, is_dependency),
            Some(Target::Module(named)) => (named, false),
            Some(Target::OtherCrate) | None => continue,
        };
        let (from, to) = (modules.0[&module].file.clone(), modules.0[&defining].file.clone());
        if from != to {
            imports.push(Import { from, to, path: path.join("::"), is_dependency });
        }
    }
    imports
}

/// Each largest set of files that all depend on each other, directly or not.
pub fn circles(imports: &[Import]) -> BTreeSet<Vec<&str>> {
    let mut direct = BTreeMap::<&str, Vec<&str>>::new();
    for import in imports.iter().filter(|import| import.is_dependency) {
        direct.entry(&import.from).or_default().push(&import.to);
    }
    let mut reached = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (&file, next) in &direct {
        let (seen, mut queue) = (reached.entry(file).or_default(), next.clone());
        while let Some(other) = queue.pop() {
            if seen.insert(other) {
                queue.extend(direct.get(other).into_iter().flatten());
            }
        }
    }
    let mut circles = BTreeSet::new();
    for (file, others) in reached.iter().filter(|(file, others)| others.contains(*file)) {
        let leads_back = |other: &&str| reached.get(other).is_some_and(|it| it.contains(file));
        circles.insert(others.iter().copied().filter(leads_back).collect());
    }
    circles
}

/// The imports that hold a circle together, a line for each pair of files.
pub fn describe(circle: &[&str], imports: &[Import]) -> String {
    let mut pairs = BTreeMap::<_, BTreeSet<&str>>::new();
    for Import { from, to, path, is_dependency } in imports {
        if *is_dependency && circle.contains(&from.as_str()) && circle.contains(&to.as_str()) {
            pairs.entry((from, to)).or_default().insert(path);
        }
    }
    let mut text = format!("a circle of {} files:\n", circle.len());
    for ((from, to), paths) in pairs {
        let some: Vec<_> = paths.into_iter().take(4).collect();
        text += &format!("  {from} -> {to}: {}\n", some.join(", "));
    }
    text
}

/// A path as its segments. A module is known by its path from the crate's root.
type Segments = Vec<String>;

#[derive(Default)]
struct Modules(HashMap<Segments, Module>);

#[derive(Default)]
struct Module {
    file: String,
    items: HashSet<String>,
    /// What each `use` brings into scope, by the name that it gets.
    uses: HashMap<String, Segments>,
    globs: Vec<Segments>,
}

enum Target {
    Module(Segments),
    ItemIn(Segments),
    OtherCrate,
}

/// The lookups under way, so that one that needs its own result ends.
type Pending = Vec<(Segments, String)>;

impl Modules {
    /// What `path` means where it is written, in `module`.
    fn resolve(&self, module: &[String], path: &[String], pending: &mut Pending) -> Option<Target> {
        let mut current = module.to_vec();
        for (at, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => current.clear(),
                "super" => current.truncate(current.len().saturating_sub(1)),
                "self" => {}
                _ => match self.look_up(&current, name, at + 1 == path.len(), pending) {
                    Some(Target::Module(inner)) => current = inner,
                    Some(target) => return Some(target),
                    None if at == 0 => return None,
                    // The crate compiles, so a macro in that module defines it.
                    None => return Some(Target::ItemIn(current)),
                },
            }
        }
        Some(Target::Module(current))
    }

    /// A function and a module can share a name: the last segment of a path means the function.
    fn look_up(
        &self,
        module: &[String],
        name: &str,
        is_last: bool,
        pending: &mut Pending,
    ) -> Option<Target> {
        let child = [module, &[name.to_owned()]].concat();
        let child = self.0.contains_key(&child).then_some(Target::Module(child));
        let lookup = (module.to_vec(), name.to_owned());
        if (child.is_some() && !is_last) || pending.contains(&lookup) {
            return child;
        }
        pending.push(lookup);
        let scope = &self.0[module];
        let target = if scope.items.contains(name) {
            Some(Target::ItemIn(module.to_vec()))
        } else if let Some(path) = scope.uses.get(name) {
            Some(self.resolve(module, path, pending).unwrap_or(Target::OtherCrate))
        } else if child.is_some() {
            child
        } else {
            scope.globs.iter().find_map(|glob| match self.resolve(module, glob, pending)? {
                Target::Module(source) => self.look_up(&source, name, is_last, pending),
                _ => None,
            })
        };
        pending.pop();
        target
    }
}

struct Mention {
    module: Segments,
    path: Segments,
    is_dependency: bool,
}

/// Walks the crate from its root, and gathers each module's names and every path that it mentions.
struct Scanner<'a> {
    read: &'a dyn Fn(&str) -> Option<String>,
    modules: Modules,
    mentions: Vec<Mention>,
    module: Segments,
    is_test: bool,
    /// Those of the current item, which hide functions of the same name.
    variables: HashSet<String>,
}

impl Scanner<'_> {
    fn scan_file(&mut self, candidates: &[String]) {
        let found = candidates.iter().find_map(|file| Some((file, (self.read)(file)?)));
        let (file, text) = found.unwrap_or_else(|| panic!("none of {candidates:?} exists"));
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
        self.scan_module(file.clone(), &syntax.items);
    }

    fn scan_module(&mut self, file: String, items: &[Item]) {
        let names = items.iter().filter_map(defined_name).collect();
        let module = Module { file, items: names, ..Module::default() };
        self.modules.0.insert(self.module.clone(), module);
        for item in items {
            self.variables.clear();
            self.visit_item(item);
        }
    }

    fn scope(&mut self) -> &mut Module {
        self.modules.0.get_mut(&self.module).unwrap()
    }

    fn mention(&mut self, path: Segments, is_dependency: bool) {
        let is_dependency = is_dependency && !self.is_test;
        self.mentions.push(Mention { module: self.module.clone(), path, is_dependency });
    }

    fn scan_use(&mut self, tree: &UseTree, mut path: Segments, is_reexport: bool) {
        let (original, name) = match tree {
            UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.scan_use(&tree.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.scan_use(tree, path.clone(), is_reexport);
                }
                return;
            }
            UseTree::Glob(_) => {
                self.scope().globs.push(path.clone());
                return self.mention(path, !is_reexport);
            }
            UseTree::Name(tree) => (&tree.ident, &tree.ident),
            UseTree::Rename(tree) => (&tree.ident, &tree.rename),
        };
        let name = if name == "self" { path.last().unwrap().clone() } else { name.to_string() };
        path.push(original.to_string());
        self.scope().uses.insert(name, path.clone());
        self.mention(path, !is_reexport);
    }

    /// A macro's input has no grammar, so this takes whatever looks like a path, a type or a call.
    fn scan_tokens(&mut self, mut cursor: Cursor<'_>) {
        let mut follows_dot = false;
        while let Some((_, next)) = cursor.token_tree() {
            if let Some((inside, ..)) = cursor.any_group() {
                self.scan_tokens(inside);
            }
            let (path, rest) = leading_path(cursor);
            let is_type = path.first().is_some_and(|name| name.starts_with(char::is_uppercase));
            let is_call = !path.is_empty() && !follows_dot && rest.any_group().is_some();
            follows_dot = cursor.punct().is_some_and(|(mark, _)| mark.as_char() == '.');
            cursor = if path.is_empty() { next } else { rest };
            if path.len() > 1 || is_type || is_call {
                self.mention_unless_variable(path);
            }
        }
    }

    fn mention_unless_variable(&mut self, path: Segments) {
        if !matches!(&path[..], [name] if self.variables.contains(name)) {
            self.mention(path, true);
        }
    }

    fn within(&mut self, attributes: &[Attribute], scan: impl FnOnce(&mut Self)) {
        let was_test = self.is_test;
        self.is_test |= attributes.iter().any(is_test_only);
        scan(self);
        self.is_test = was_test;
    }
}

impl Visit<'_> for Scanner<'_> {
    fn visit_item(&mut self, item: &Item) {
        self.within(attributes(item), |scanner| visit::visit_item(scanner, item));
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        let attributes = if let ImplItem::Fn(method) = item { &method.attrs[..] } else { &[] };
        self.variables.clear();
        self.within(attributes, |scanner| visit::visit_impl_item(scanner, item));
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let file = self.scope().file.clone();
        self.module.push(item.ident.to_string());
        let stem = self.module.join("/");
        match &item.content {
            Some((_, items)) => self.scan_module(file, items),
            None => self.scan_file(&[format!("{stem}.rs"), format!("{stem}/mod.rs")]),
        }
        self.module.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.scan_use(&item.tree, Vec::new(), !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.variables.insert(pattern.ident.to_string());
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention_unless_variable(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        if call.path.segments.len() > 1 {
            self.visit_path(&call.path);
        }
        self.scan_tokens(TokenBuffer::new2(call.tokens.clone()).begin());
    }

    // These hold paths that import nothing, as in `#[serde(..)]` and `pub(super)`.
    fn visit_attribute(&mut self, _: &Attribute) {}
    fn visit_visibility(&mut self, _: &Visibility) {}
}

/// The `a::b::c` at `cursor`, if there is one, and what follows it.
fn leading_path(mut cursor: Cursor<'_>) -> (Segments, Cursor<'_>) {
    let mut path = Vec::new();
    while let Some((name, rest)) = cursor.ident() {
        path.push(name.to_string());
        match after_colon(rest).and_then(after_colon) {
            Some(next) => cursor = next,
            None => return (path, rest),
        }
    }
    (path, cursor)
}

fn after_colon(cursor: Cursor<'_>) -> Option<Cursor<'_>> {
    let (mark, rest) = cursor.punct()?;
    (mark.as_char() == ':').then_some(rest)
}

fn is_test_only(attribute: &Attribute) -> bool {
    let Ok(list) = attribute.meta.require_list() else { return false };
    let condition = list.tokens.to_string().replace(' ', "");
    list.path.is_ident("cfg") && (condition == "test" || condition.starts_with("all(test,"))
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}
