//! Finds LaTeX in a model's text, and renders it as MathML where that keeps all that it says.

mod latex;

use std::ops::Range;
use std::sync::LazyLock;

use math_core::{LatexToMathML, MathDisplay};
use regex::{Captures, Regex};

use crate::types::pattern;

/// The converter recurses at each command and each brace, so these bound its stack.
const MAX_LATEX_BYTES: usize = 4000;
const MAX_COMMANDS: usize = 200;
const MAX_DEPTH: usize = 24;
/// Several times what the deepest formula within those bounds takes, and more than a worker has.
const STACK_BYTES: usize = 16 << 20;
/// How many candidates in one text are looked at.
const MAX_FORMULAS: usize = 600;

static FORMULA: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?sx) \$\$(?<block>.+?)\$\$ | \\\[(?<bracketed>.+?)\\\] | \\\((?<inline>.+?)\\\)
        | \$(?<dollars>[^\s$][^$\n]*)\$
        | (?<boxed>\\boxed\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})",
    )
});
static TAG: LazyLock<Regex> = LazyLock::new(|| pattern("<[^>]*>"));
/// The converter writes some names unescaped, so only output with just these tags is trusted.
static MATHML_TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) </? (?: math | m(?: i|n|o|text|space|row|frac|sqrt|root|style
            |sub|sup|subsup|under|over|underover|multiscripts|prescripts|table|tr|td ) )
        (?: \s+ (?: display|displaystyle|scriptlevel|style|id|class|mathvariant|stretchy|symmetric
            |form|lspace|rspace|minsize|maxsize|largeop|movablelimits|accent|accentunder
            |linethickness|width|height|depth|columnspan ) = "[^"<>]*" )*
        \s* /? >"#,
    )
});
static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\b(style|id)=""#));
/// Words with only space between them, which are prose and not a product.
static PROSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[\pL\pN]\s+\pL{2}|\pL{2}\s+[\pL\pN]|\s\p{Ll}{3,}\s"));
static CONVERTER: LazyLock<Option<LatexToMathML>> = LazyLock::new(|| {
    // The converter has no box. A stroke encloses the same part, and is then made into one.
    let macros = vec![("boxed".to_owned(), r"\cancel{#1}".to_owned())];
    LatexToMathML::new(math_core::MathCoreConfig { macros, ..Default::default() }).ok()
});

pub struct Formula {
    /// With its delimiters.
    pub source: Range<usize>,
    /// `None` if it cannot be rendered.
    pub html: Option<String>,
}

/// The formulas of `text` that lie outside the ranges of `code`, in order.
pub fn formulas(text: &str, code: &[Range<usize>]) -> Vec<Formula> {
    let (mut found, mut from) = (Vec::new(), 0);
    for _ in 0..MAX_FORMULAS {
        let Some(parts) = FORMULA.captures_at(text, from) else { break };
        let source = parts.get_match().range();
        let is_code = code.iter().any(|code| code.start < source.end && source.start < code.end);
        let latex = parts.iter().skip(1).flatten().next().map_or("", |latex| latex.as_str());
        if is_code || !is_formula(text, &source, latex) {
            from = source.start + 1;
            continue;
        }
        let is_block = parts.name("block").or(parts.name("bracketed")).is_some();
        let display = if is_block { MathDisplay::Block } else { MathDisplay::Inline };
        from = source.end;
        found.push(Formula { source, html: convert(latex, display) });
    }
    found
}

/// Whether the marks around `latex` are a formula's, and not those of prices as in `$2*3=$6`, of
/// variables, or of escaped brackets as in `s/\(a\)/b/`.
fn is_formula(text: &str, source: &Range<usize>, latex: &str) -> bool {
    let (before, after) = (&text[..source.start], &text[source.end..]);
    let has_commands = latex.contains('\\');
    if before.ends_with('\\') || latex.contains("\n\n") || !latex.contains(char::is_alphanumeric) {
        return false;
    }
    if !has_commands && before.ends_with(|c: char| c.is_ascii_alphanumeric() || "/^$'".contains(c))
    {
        return false;
    }
    match &text.as_bytes()[source.start..source.start + 2] {
        br"\[" => latex.starts_with(char::is_whitespace) || latex.contains(['\\', '=', '^', '_']),
        [b'\\', _] => true,
        b"$$" => has_commands || !PROSE.is_match(latex),
        _ => {
            let is_price = latex.ends_with(|c: char| c.is_whitespace() || "=+-*/(<\\".contains(c))
                || (!has_commands && latex.contains(". "))
                || after.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit());
            let is_variable =
                after.starts_with(|c: char| c.is_ascii_alphabetic() || "<{(_$".contains(c));
            !is_price && !is_variable && (has_commands || !PROSE.is_match(latex))
        }
    }
}

fn convert(latex: &str, display: MathDisplay) -> Option<String> {
    let depths = latex.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        Some(*depth)
    });
    if latex.len() > MAX_LATEX_BYTES
        || latex.matches(['\\', '^', '_']).count() > MAX_COMMANDS
        || depths.max() > Some(MAX_DEPTH)
        || latex.contains(r"\cancel")
    {
        return None;
    }
    let prepared = latex::prepared(latex)?;
    let render =
        || Some(CONVERTER.as_ref()?.convert_with_local_state(&prepared, display).ok()?.mathml);
    let mathml = std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
        builder.spawn_scoped(scope, render).ok()?.join().ok()?
    })?;
    let mathml = mathml
        .replace("<menclose notation=\"updiagonalstrike\">", "<mrow class=\"boxed\">")
        .replace("<mrow class=\"menclose-updiagonalstrike\"></mrow></menclose>", "</mrow>");
    let shown = MATHML_TAG.replace_all(&mathml, "");
    let unescaped = shown.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    if shown.contains('<') || !latex::is_kept(latex, &unescaped) {
        return None;
    }
    // The page's policy forbids inline styles, so the script applies these. Ids are the page's own.
    let cleaned = TAG.replace_all(&mathml, |tag: &Captures<'_>| {
        ATTRIBUTE.replace_all(&tag[0], "data-$0").into_owned()
    });
    Some(format!("<span class=\"maths\">{cleaned}</span>"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<&str> {
        formulas(text, &[]).into_iter().map(|formula| &text[formula.source]).collect()
    }

    #[test]
    fn prices_are_not_formulas() {
        for text in ["$80,000 and $50,000", "$2*3=$<<2*3=6>>6", "$5-$6", "$1/$.50", "$HOME:$PATH"] {
            assert_eq!(found(text), [""; 0], "{text}");
        }
        let text = r"It costs $5, so $2x+1$ and \(y\) give \boxed{\frac{1}{2}}.";
        assert_eq!(found(text), ["$2x+1$", r"\(y\)", r"\boxed{\frac{1}{2}}"]);
    }

    #[test]
    fn a_formula_brings_no_markup_link_or_style() {
        let render = |latex| convert(latex, MathDisplay::Block).unwrap_or_default();
        assert!(render(r"\text{<b>}").contains("&lt;b"));
        assert!(!render(r"\operatorname{<b>}").contains("<b>"));
        assert_eq!(render(r"\href{javascript:x}{y}"), "");
        let styled = render(r"\displaystyle\begin{aligned} x &= 1 \end{aligned}");
        assert!(styled.contains(" data-style=") && styled.contains(" displaystyle="), "{styled}");
    }

    #[test]
    fn everyday_formulas_are_rendered() {
        for latex in [
            r"x < y > \frac{1}{2} + \sqrt[3]{\pi} \pm \binom{n}{k}",
            r"\sum_{i=1}^n \hat{x}_i \quad \int_0^1 \sin t \, dt \text{ if } \lim_{n} a",
            r"\left( \begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} \right) \in \mathbb{R}",
            r"f(x) = \begin{cases} \boxed{1} & x \ge 0 \\ \overline{2} & \mathrm{else} \end{cases}",
        ] {
            assert!(convert(latex, MathDisplay::Block).is_some(), "{latex}");
        }
    }

    #[test]
    fn the_deepest_formula_allowed_fits_the_stack() {
        for command in
            [r"\sqrt", r"\frac1", r"\left(", r"\hat", r"\not", r"\boxed", r"\sqrt[", "x^"]
        {
            let latex =
                r"\sqrt{".repeat(MAX_DEPTH) + &command.repeat(MAX_COMMANDS - MAX_DEPTH) + " x";
            assert_eq!(convert(&latex, MathDisplay::Inline), None, "its braces are not closed");
        }
    }
}
