//! Other tools save keys along with their configs. Only the names reach the store.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::config::NOT_STORED;
use crate::types::pattern;

/// Keys under which every value is withheld.
static PRIVATE_TABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^(.*headers|env|env_vars|environment(_vars)?|model_args|extra_query|secrets)$")
});
/// Keys whose text is withheld. `api_key_var` and `max_tokens` are not among them.
static PRIVATE_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)((api|access|secret|private|auth)[-_]?keys?|token|secret|passw(or)?d|credentials?",
        r"|authorization|cookie|^auth|^key)$"
    ))
});
static URL_USER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"://[^/\s"']*@"#));
static URL_QUERY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(://[^\s"'?]*)\?[^\s"']*"#));

/// Withholds the secrets in a config. Its own `env` is an environment's table, not variables.
pub fn scrub(config: &mut Value) {
    let Some(table) = config.as_object_mut() else { return };
    for (key, value) in table {
        if key == "env" { scrub_within(value) } else { scrub_entry(key, value) }
    }
}

/// `text` with the user, password and query of each URL taken out.
pub fn without_credentials(text: &str) -> String {
    URL_QUERY.replace_all(&URL_USER.replace_all(text, "://"), "$1").into_owned()
}

fn scrub_entry(key: &str, value: &mut Value) {
    let is_text = value.is_string();
    if PRIVATE_TEXT.is_match(key) || (!is_text && PRIVATE_TABLE.is_match(key)) {
        withhold(value);
    } else {
        scrub_within(value);
    }
}

fn scrub_within(value: &mut Value) {
    match value {
        Value::Object(table) => {
            for (key, value) in table {
                scrub_entry(key, value);
            }
        }
        Value::Array(items) => {
            for item in items {
                scrub_within(item);
            }
        }
        Value::String(text) => *text = without_credentials(text),
        _ => {}
    }
}

fn withhold(value: &mut Value) {
    match value {
        Value::Object(table) => {
            for item in table.values_mut() {
                withhold(item);
            }
        }
        Value::Array(items) => {
            for item in items {
                withhold(item);
            }
        }
        Value::Null | Value::Bool(_) => {}
        _ => *value = NOT_STORED.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_go_and_names_stay() {
        let config = |secret: &str, url: &str| {
            json!({
                "env": {"id": "demo", "agent": {"harness": {"env": {"A": secret}}}},
                "client": {"base_url": url, "api_key_var": "KEY", "headers": {"X-Team": secret}},
                "sampling": {"max_tokens": 9, "extra_headers": [[secret, secret]]},
                "env_args": {"judge_api_key": secret, "HF_TOKEN": secret},
            })
        };
        let mut scrubbed = config("s3cret", "https://me:p@ss@host/v1?key=s3cret");
        scrub(&mut scrubbed);
        assert_eq!(scrubbed, config(NOT_STORED, "https://host/v1"));
    }
}
