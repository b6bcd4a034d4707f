//! A Python function as a tool.

use jsonschema::Validator;
use serde::Deserialize;
use serde_json::Value;

use super::context::ToolContext;
use super::error::failure;
use super::output::ToolOutput;
use crate::hooks::{Hook, Scope};
use crate::types::json::into_text;
use crate::types::{Failure, Object, Part, ToolSpec};

/// How many errors in one call's arguments the model is told of.
const MAX_ERRORS: usize = 5;

pub struct Function {
    hook: Hook,
    validator: Validator,
}

impl Function {
    /// The spec has the function's own name, without the toolset's prefix.
    pub fn new(hook: &Hook) -> Result<(ToolSpec, Self), Failure> {
        let signature = hook.signature().ok_or_else(|| failure(format!("{hook} is not loaded")))?;
        let validator = jsonschema::validator_for(&signature.schema)
            .map_err(|error| failure(format!("{hook} has no valid schema: {error}")))?;
        let spec = ToolSpec {
            name: hook.name().to_owned(),
            description: signature.description.clone(),
            parameters: signature.schema.clone(),
        };
        Ok((spec, Self { hook: hook.clone(), validator }))
    }

    /// Whether it can change the agent's runtime or state.
    pub fn has_local_effects(&self) -> bool {
        self.hook.wants("runtime") || self.hook.wants("state")
    }

    pub async fn call(
        &self,
        context: &ToolContext,
        arguments: Object,
    ) -> Result<ToolOutput, Failure> {
        let errors = self.validation_errors(&arguments.clone().into());
        if !errors.is_empty() {
            return Ok(ToolOutput::error(format!("invalid arguments: {}", errors.join("; "))));
        }
        let ToolContext { task, workspace, state } = context;
        let scope = Scope { task, trace: None, workspace: Some(workspace), state };
        let outcome = self.hook.call_with(&scope, arguments, &scope).await;
        Ok(match outcome.map_err(|failed| failure(failed.message))? {
            Ok(value) => ToolOutput::of_parts(parts(value), false),
            Err(raised) => ToolOutput::error(raised.message),
        })
    }

    fn validation_errors(&self, arguments: &Value) -> Vec<String> {
        let mut errors = Vec::new();
        for error in self.validator.iter_errors(arguments).take(MAX_ERRORS) {
            errors.push(match error.instance_path().to_string().strip_prefix('/') {
                Some(path) => format!("`{path}`: {error}"),
                None => error.to_string(),
            });
        }
        errors
    }
}

/// Text goes as it is, a list of content parts with a picture as those, and anything else as JSON.
fn parts(value: Value) -> Vec<Part> {
    if let Ok(parts) = Vec::<Part>::deserialize(&value)
        && parts.iter().any(|part| matches!(part, Part::Image { .. }))
    {
        return parts;
    }
    vec![Part::Text { text: into_text(value) }]
}
