//! Refuses a parameter that the OpenAPI document does not list for its route. A misspelt filter
//! would otherwise be ignored, and the answer would look right.

use std::collections::HashSet;
use std::sync::LazyLock;

use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use serde_json::Value;
use url::form_urlencoded;

use crate::config::nearest;
use crate::server::problem::Problem;

pub const OPENAPI: &str = include_str!("../../../web/openapi.json");

static DOCUMENT: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(OPENAPI).unwrap_or_default());

struct Parameter {
    name: &'static str,
    is_list: bool,
}

pub async fn refuse_unknown(
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let method = if request.method() == Method::HEAD { "GET" } else { request.method().as_str() };
    let operations = &DOCUMENT["paths"][route.as_str()];
    let operation = &operations[method.to_lowercase()];
    let is_wrong_method = operations.is_object() && operation.is_null();
    if !is_wrong_method {
        check(request.uri().query().unwrap_or_default(), &parameters_of(operation))?;
    }
    Ok(next.run(request).await)
}

fn parameters_of(operation: &'static Value) -> Vec<Parameter> {
    let read = |listed: &'static Value| {
        let parameter = match listed["$ref"].as_str() {
            Some(reference) => DOCUMENT.pointer(reference.strip_prefix('#')?)?,
            None => listed,
        };
        let (name, is_list) = (parameter["name"].as_str()?, parameter["schema"]["type"] == "array");
        (parameter["in"] == "query").then_some(Parameter { name, is_list })
    };
    operation["parameters"].as_array().into_iter().flatten().filter_map(read).collect()
}

fn check(query: &str, known: &[Parameter]) -> Result<(), Problem> {
    let mut seen = HashSet::new();
    for (name, _) in form_urlencoded::parse(query.as_bytes()) {
        let Some(parameter) = known.iter().find(|parameter| parameter.name == name) else {
            let names = Vec::from_iter(known.iter().map(|parameter| parameter.name));
            let advice = match nearest(&name, names.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if names.is_empty() => "this route takes none".to_owned(),
                None => format!("this route takes `{}`", names.join("`, `")),
            };
            return Err(Problem::invalid(format!("unknown parameter `{name}`; {advice}")));
        };
        if !seen.insert(parameter.name) && !parameter.is_list {
            return Err(Problem::invalid(format!("`{name}` is given twice, and takes one value")));
        }
    }
    Ok(())
}
