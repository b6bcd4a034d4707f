//! Which programs a shell script calls, as far as can be told without running it.

const KEYWORDS: [&str; 9] = ["!", "{", "do", "elif", "else", "if", "then", "until", "while"];
const WRAPPERS: [&str; 6] = ["env", "exec", "nice", "nohup", "time", "timeout"];

pub struct Call {
    pub program: String,
    pub arguments: Vec<String>,
    /// Whether it runs whatever earlier programs did, and is looked for on the usual `PATH`.
    pub is_certain: bool,
}

pub fn calls(script: &str) -> Vec<Call> {
    let commands = commands(script);
    let mut calls = Vec::new();
    let mut is_certain =
        !script.contains("PATH=") && !script.contains("<<") && !script.contains("()");
    for (index, (words, separator)) in commands.iter().enumerate() {
        let first = words.first().map_or("", String::as_str);
        is_certain &=
            !matches!(first, "." | "source" | "case" | "for" | "then" | "do" | "function");
        let mut words = words.iter().skip_while(|word| {
            KEYWORDS.contains(&word.as_str())
                || WRAPPERS.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        });
        let Some(program) = words.next() else { continue };
        let arguments: Vec<_> = words.cloned().collect();
        let next = commands.get(index + 1).and_then(|(words, _)| words.first());
        let gives_up = next.is_some_and(|it| ["echo", "exit", "false", "true"].contains(&&**it));
        let has_fallback = separator == "||" && !gives_up;
        let is_name = program.chars().all(|c| c.is_alphanumeric() || "_./+-".contains(c));
        if is_name && !has_fallback && !["done", "esac", "fi"].contains(&&**program) {
            calls.push(Call { program: program.clone(), arguments, is_certain });
        }
        is_certain &= separator != "||" && (separator != "&&" || program == "cd");
    }
    calls
}

/// The words of each simple command, and the separator that ends it.
fn commands(script: &str) -> Vec<(Vec<String>, String)> {
    let mut commands = Vec::new();
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut chars = script.chars().chain(['\n']).peekable();
    while let Some(c) = chars.next() {
        match c {
            _ if quote == Some(c) => quote = None,
            '\\' if quote != Some('\'') => word.extend(chars.next().filter(|next| *next != '\n')),
            _ if quote.is_some() => word.push(c),
            '"' | '\'' => quote = Some(c),
            '#' if word.is_empty() => while chars.next_if(|next| *next != '\n').is_some() {},
            '&' if word.ends_with(['>', '<']) => word.push(c),
            // Arithmetic and substitutions stay one word, so that what follows is no command.
            '(' if word.ends_with(['$', '=']) => {
                let mut depth = 1;
                while depth > 0
                    && let Some(inner) = chars.next()
                {
                    depth += i32::from(inner == '(') - i32::from(inner == ')');
                }
            }
            ' ' | '\t' | '\n' | ';' | '|' | '&' | '(' | ')' => {
                if !word.is_empty() {
                    words.push(std::mem::take(&mut word));
                }
                if c != ' ' && c != '\t' && !words.is_empty() {
                    let separator = [Some(c), chars.next_if_eq(&c)].into_iter().flatten().collect();
                    commands.push((std::mem::take(&mut words), separator));
                }
            }
            _ => word.push(c),
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_programs_are_found() {
        for (script, expected) in [
            ("a -q 2>&1 | b 'c; d' # e; f", "a b"),
            ("cd x && X=1 timeout 5 a && b", "cd a b?"),
            ("a || b", "b?"),
            ("a || exit 1", "a exit?"),
            ("test $(a) = $((1 + 2)) x", "test"),
            ("if a; then b; fi", "a b?"),
            (". env.sh; a", ".? a?"),
        ] {
            let shown =
                |call: &Call| format!("{}{}", call.program, if call.is_certain { "" } else { "?" });
            assert_eq!(calls(script).iter().map(shown).collect::<Vec<_>>().join(" "), expected);
        }
    }
}
