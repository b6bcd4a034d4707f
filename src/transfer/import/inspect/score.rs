//! Inspect's scores. Its scorers are independent and are never added up, so the first is the
//! reward and the others are metrics.

use serde_json::Value;

use crate::transfer::python;
use crate::types::{Object, Score};

/// `scorers` is the header's list, which says which is first.
pub fn read(mut scores: Object, scorers: &[Value]) -> Vec<Score> {
    // The header has `package/name` where a sample has `name`.
    let names = scorers.iter().filter_map(|scorer| scorer["name"].as_str()?.rsplit('/').next());
    let names: Vec<_> = names.collect();
    let main = if names.iter().any(|&name| scores.contains_key(name)) {
        names.first().map(|&name| name.to_owned())
    } else {
        scores.keys().next().cloned()
    };
    let mut all = Vec::new();
    for (scorer, score) in &mut scores {
        let Some(fields) = score.as_object_mut() else { continue };
        let values = match fields.shift_remove("value").unwrap_or_default() {
            Value::Object(values) => {
                values.into_iter().map(|(key, value)| (format!("{scorer}.{key}"), value)).collect()
            }
            value => vec![(scorer.clone(), value)],
        };
        fields.retain(|key, field| key != "history" && !is_empty(field));
        for (at, (name, original)) in values.into_iter().enumerate() {
            // What describes the whole score is kept once, with its first value.
            let mut detail = std::mem::take(fields);
            let value = number(&original);
            if !original.is_number() && !original.is_null() {
                detail.insert("value".into(), original);
            }
            let weight = (at == 0 && main.as_ref() == Some(scorer)).then_some(1.0);
            let detail = (!detail.is_empty()).then(|| detail.into());
            all.push(Score { name, value, weight, detail, carried: false });
        }
    }
    all
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(Object::is_empty)
}

/// Inspect's own mapping, except that what it does not know is `None` and not 0.
fn number(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return python::number(value) };
    match (text, text.to_lowercase().as_str()) {
        ("C", _) | (_, "yes" | "true") => Some(1.0),
        ("P", _) => Some(0.5),
        ("I" | "N", _) | (_, "no" | "false") => Some(0.0),
        _ => text.trim().parse().ok().filter(|number: &f64| number.is_finite()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_map_as_in_inspect_and_the_unknown_is_null() {
        for (value, expected) in [
            (json!("C"), Some(1.0)),
            (json!("P"), Some(0.5)),
            (json!("N"), Some(0.0)),
            (json!("Yes"), Some(1.0)),
            (json!(false), Some(0.0)),
            (json!("-2.5"), Some(-2.5)),
            (json!("c"), None),
            (json!("nan"), None),
            (json!([1]), None),
        ] {
            assert_eq!(number(&value), expected, "{value}");
        }
    }
}
