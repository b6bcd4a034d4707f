//! One Jinja template over a JSON object.

use std::collections::BTreeSet;
use std::fmt;
use std::io;
use std::sync::{Arc, LazyLock};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, Value as Jinja, ValueKind};
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};
use regex::Regex;
use serde_json::Value;

use super::columns::{fold, listed, quoted};
use super::filters::{self, MAX_OUTPUT_BYTES};
use crate::config::{Invalid, Table, nearest};
use crate::types::{Object, pattern};

/// Steps of the template engine that one rendering may take.
const MAX_STEPS: u64 = 10_000_000;
/// The engine recurses along a chain of operators or filters, so a long one overflows the stack.
const MAX_TERMS: usize = 500;

/// The variable that holds the whole context, for names that Jinja cannot spell.
const ROW: &str = "row";
const TEXT: &str = "text";
const EXPRESSION: &str = "expression";
const RESULT: &str = "_result";

#[derive(Clone)]
pub struct Template(Arc<Compiled>);

/// Each message is the rest of a sentence that starts with the key that held the template.
#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("is not a valid template: {}", describe(.0))]
    Syntax(minijinja::Error),
    #[error("has an expression of over {MAX_TERMS} terms; split it up")]
    TooManyTerms,
    #[error("takes more than {MAX_STEPS} steps; do the work in `data.fn` instead")]
    TooManySteps,
    #[error("gives over {} MiB", MAX_OUTPUT_BYTES >> 20)]
    TooLarge,
    #[error("uses `{name}`, which is not a column{hint}; the columns found are {columns}")]
    MissingColumn { name: String, hint: String, columns: String },
    #[error("fails with {cause}, in {template}; the columns found are {columns}")]
    Render { cause: String, template: String, columns: String },
    #[error("gives {0}, not true or false; write a test, such as `{{{{ level > 3 }}}}`")]
    NotBoolean(String),
    #[error(transparent)]
    NotText(#[from] std::string::FromUtf8Error),
}

struct Compiled {
    source: String,
    /// Holds [`TEXT`] and, if the source is a lone expression, [`EXPRESSION`].
    environment: Environment<'static>,
    /// What the template uses and does not set.
    variables: BTreeSet<String>,
    /// What it may use. The engine's list above misses `x` in `x[1:]` and in `set x = x | trim`.
    names: BTreeSet<String>,
}

impl Template {
    pub fn from_config(table: &Table, name: &str) -> Result<Option<Self>, Invalid> {
        let parse = |source: String| Self::parse(&source).map_err(|why| table.invalid(name, why));
        table.get(name)?.map(parse).transpose()
    }

    /// The template for the file at `path`, which is its key in `files`.
    pub fn for_file(files: &Table, path: &str) -> Result<Option<Self>, Invalid> {
        let Some(source) = files.get::<String>(path)? else { return Ok(None) };
        let mut environment = BASE.clone();
        filters::prefer_language_of(path, &mut environment);
        Self::compile(&source, environment).map(Some).map_err(|why| files.invalid(path, why))
    }

    pub fn source(&self) -> &str {
        &self.0.source
    }

    pub fn parse(source: &str) -> Result<Self, TemplateError> {
        Self::compile(source, BASE.clone())
    }

    fn compile(source: &str, mut environment: Environment<'static>) -> Result<Self, TemplateError> {
        let names_in_tags = names_in_tags(source)?;
        let compiled = environment.add_template_owned(TEXT, source.to_owned());
        let text = compiled.and_then(|()| environment.get_template(TEXT));
        let text = text.map_err(TemplateError::Syntax)?;
        let variables: BTreeSet<_> = text.undeclared_variables(false).into_iter().collect();
        let names = &variables | &names_in_tags;
        if let Some(expression) = lone_expression(source) {
            let capture = format!("{{% set {RESULT} = ({expression}) %}}");
            environment.add_template_owned(EXPRESSION, capture).map_err(TemplateError::Syntax)?;
        }
        Ok(Self(Arc::new(Compiled { source: source.into(), environment, variables, names })))
    }

    /// Null is rendered as nothing, like an empty cell.
    pub fn text(&self, context: &Object) -> Result<String, TemplateError> {
        let mut output = LimitedOutput(Vec::new());
        let template = self.0.environment.get_template(TEXT);
        template
            .and_then(|text| text.render_captured_to(self.scope(context), &mut output).map(drop))
            .map_err(|error| self.exdescribe(&error, context))?;
        Ok(String::from_utf8(output.0)?)
    }

    /// As [`Template::text`], except that a lone `{{ expression }}` keeps its type.
    pub fn value(&self, context: &Object) -> Result<Value, TemplateError> {
        let Ok(capture) = self.0.environment.get_template(EXPRESSION) else {
            return self.text(context).map(Value::from);
        };
        let captured = capture.render_captured(self.scope(context));
        let captured = captured.map_err(|error| self.exdescribe(&error, context))?;
        let result = captured.state().lookup(RESULT).unwrap_or_default();
        // Both a missing column and `x if false` are undefined. As text, only the first fails.
        if result.is_undefined() || (self.is_padded() && result.as_str().is_some()) {
            return self.text(context).map(Value::from);
        }
        filters::to_json(&result).map_err(|error| self.exdescribe(&error, context))
    }

    /// As [`Template::value`], except that a file keeps the space around a lone expression, such as
    /// its final newline, whatever the expression's type. A table is a set of files.
    pub fn file(&self, context: &Object) -> Result<Value, TemplateError> {
        match self.value(context)? {
            value @ (Value::String(_) | Value::Object(_)) => Ok(value),
            _ if self.is_padded() => self.text(context).map(Value::from),
            value => Ok(value),
        }
    }

    /// The value of a template that is a test.
    pub fn holds(&self, context: &Object) -> Result<bool, TemplateError> {
        let value = self.value(context)?;
        value.as_bool().ok_or_else(|| TemplateError::NotBoolean(quoted(&value.to_string())))
    }

    fn is_padded(&self) -> bool {
        self.0.source.trim().len() < self.0.source.len()
    }

    /// The column that a template with no tags seems to want: `answer`, or `Q: {question}`.
    pub fn column_without_braces<'c>(&self, context: &'c Object) -> Option<&'c String> {
        let source = &self.0.source;
        if source.contains("{{") || source.contains("{%") {
            return None;
        }
        context.keys().find(|column| {
            let braced = source.split_once(&format!("{{{column}}}"));
            // In `\boxed{answer}` the braces are LaTeX's.
            (source == *column && column.chars().nth(1).is_some())
                || braced.is_some_and(|(lead, _)| !lead.ends_with(char::is_alphabetic))
        })
    }

    /// Converts only what the template uses. A variable finds the column of its exact name, else
    /// one that differs in case or spacing.
    fn scope(&self, context: &Object) -> Jinja {
        let bound = self.0.names.iter().filter_map(|variable| {
            let value = match lookup(context, variable) {
                Some(value) => Jinja::from(Serde(value)),
                None if variable == ROW => Jinja::from(Serde(context)),
                None => return None,
            };
            Some((variable.as_str(), value))
        });
        Jinja::from_pairs(bound)
    }

    fn exdescribe(&self, error: &minijinja::Error, context: &Object) -> TemplateError {
        let columns = || context.keys().map(String::as_str);
        let is_missing = |name: &&String| {
            let is_global = *name == ROW || BASE.globals().any(|(global, _)| global == *name);
            !is_global && lookup(context, name).is_none()
        };
        let missing = self.0.variables.iter().find(is_missing);
        match (error.kind(), missing) {
            (ErrorKind::OutOfFuel, _) => TemplateError::TooManySteps,
            (ErrorKind::WriteFailure, _) => TemplateError::TooLarge,
            (ErrorKind::UndefinedError | ErrorKind::InvalidOperation, Some(name)) => {
                let hint =
                    nearest(name, columns()).map(|close| format!(" (did you mean `{close}`?)"));
                TemplateError::MissingColumn {
                    name: name.clone(),
                    hint: hint.unwrap_or_default(),
                    columns: listed(columns()),
                }
            }
            _ => TemplateError::Render {
                cause: describe(error),
                template: quoted(&self.0.source),
                columns: listed(columns()),
            },
        }
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Template").field(&self.0.source).finish()
    }
}

static BASE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    if let Ok(syntax) = SyntaxConfig::builder().keep_trailing_newline(true).build() {
        environment.set_syntax(syntax);
    }
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(MAX_STEPS));
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_formatter(|output, state, value| {
        // A namespace can hold itself. `to_json` refuses that, where printing would never end.
        if matches!(value.kind(), ValueKind::Map | ValueKind::Seq) {
            filters::to_json(value)?;
        }
        if value.is_none() { Ok(()) } else { minijinja::escape_formatter(output, state, value) }
    });
    filters::add_to(&mut environment);
    environment
});

fn lookup<'a>(context: &'a Object, variable: &str) -> Option<&'a Value> {
    context.get(variable).or_else(|| {
        let folded = fold(variable);
        context.iter().find(|(name, _)| fold(name) == folded).map(|(_, value)| value)
    })
}

/// Every word inside a tag that is not in quotes, an attribute or a filter.
fn names_in_tags(source: &str) -> Result<BTreeSet<String>, TemplateError> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let string = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#;
        let word = r"[a-zA-Z0-9_[^\x00-\x7f]]+";
        [
            format!(r"(?s)\{{[{{%](?:{string}|.)*?[%}}]\}}"),
            format!(r"(?s){string}|[.|] *{word}|({word})"),
        ]
        .map(|source| pattern(&source))
    });
    let [tag, token] = &*PATTERNS;
    let mut names = BTreeSet::new();
    for tag in tag.find_iter(source).map(|tag| tag.as_str()) {
        let is_link = |token: &regex::Match<'_>| token.as_str().starts_with(['|', '.']);
        if tag.split(',').any(|part| token.find_iter(part).nth(MAX_TERMS).is_some())
            || token.find_iter(tag).filter(is_link).nth(MAX_TERMS).is_some()
        {
            return Err(TemplateError::TooManyTerms);
        }
        names
            .extend(token.captures_iter(tag).filter_map(|it| Some(it.get(1)?.as_str().to_owned())));
    }
    Ok(names)
}

fn lone_expression(source: &str) -> Option<&str> {
    let inner = source.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    let inner = inner.strip_prefix(['-', '+']).unwrap_or(inner);
    let inner = inner.strip_suffix(['-', '+']).unwrap_or(inner);
    (!inner.contains("}}")).then_some(inner)
}

/// The engine's message, without the internal name of the template.
fn describe(error: &minijinja::Error) -> String {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    let line = error.line().filter(|&line| line > 1).map(|line| format!(" on its line {line}"));
    format!("{}{detail}{}", error.kind(), line.unwrap_or_default())
}

struct LimitedOutput(Vec<u8>);

impl io::Write for LimitedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn value(source: &str) -> Result<Value, TemplateError> {
        let row = json!({"Question Text": "<a> & {{ b }}", "tags": ["x", 2], "n": 7, "hint": null,
                         "p@1": "007", "reply": "See:\n```py\nold\n```\n```python\nnew()\n```\nok"});
        Template::parse(source)?.value(row.as_object().unwrap())
    }

    #[test]
    fn a_lone_expression_keeps_its_type() {
        assert_eq!(value("{{ tags }}").unwrap(), json!(["x", 2]));
        assert_eq!(value("{{- n + 1 -}}\n").unwrap(), json!(8));
        assert_eq!(value("{{ n }}{{ n }}").unwrap(), "77");
        assert_eq!(value("{{ row['p@1'] }}\n").unwrap(), "007\n");
        assert_eq!(value("{{ n if hint }}").unwrap(), "");
    }

    #[test]
    fn text_from_a_row_is_neither_escaped_nor_rendered_again() {
        assert_eq!(value("Q: {{ question_text }}{{ hint }}").unwrap(), "Q: <a> & {{ b }}");
        assert_eq!(value("{{ [question_text, n] | tojson }}").unwrap(), r#"["<a> & {{ b }}", 7]"#);
    }

    #[test]
    fn only_variables_count_as_mentioned() {
        let template =
            Template::parse("a {{ b[:1] ~ 'c }}' ~ d.e | trim }} {% set f = f %}").unwrap();
        let is_used = |name| template.0.names.iter().any(|used| used == name);
        let mentioned = ["a", "b", "c", "d", "e", "trim", "f"].map(is_used);
        assert_eq!(mentioned, [false, true, false, true, false, false, true]);
    }

    #[test]
    fn python_methods_slices_and_rebinding_work() {
        assert_eq!(value("{{ tags[1:] }}").unwrap(), json!([2]));
        assert_eq!(value("{{ question_text.split('&')[0].strip() }}").unwrap(), "<a>");
        assert_eq!(value("{% set reply = reply | code %}{{ reply }}").unwrap(), "new()\n");
    }

    #[test]
    fn a_missing_column_is_named_with_those_found() {
        for source in
            ["{{ tag }}", "a {{ tag }}", "{{ tag | trim }}", "{{ [tag] }}", "{{ tag + 1 }}"]
        {
            let error = value(source).unwrap_err().to_string();
            assert!(
                error.contains("`tag`, which is not a column (did you mean `tags`?)"),
                "{error}"
            );
            assert!(error.contains("`Question Text`, `tags`"), "{error}");
        }
        assert_eq!(value("{{ tag | default('none') }}").unwrap(), "none");
    }

    #[test]
    fn an_endless_template_runs_out_of_steps() {
        let source = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
        assert!(value(source).unwrap_err().to_string().contains("steps"));
    }
}
