//! The defaults that decide what a model is sent. A run stores them and goes on with them, whatever
//! a later release would choose.

use super::{DIALECT_KEY, Models};
use crate::config::Stored;
use crate::provider::Model;
use crate::provider::dialect::{DEFAULT_MAX_TOKENS, Dialect};
use crate::types::Purpose;

impl Models {
    /// Adds to `stored` the defaults of the models resolved so far.
    pub fn store_defaults(&self, stored: &mut Stored) {
        let shared = self.shared();
        let own = shared.dialects.iter().map(|(key, (_, choice))| (&**key, choice.unless_own()));
        let runs = shared.runs_dialect.iter().map(|choice| (DIALECT_KEY, choice.unless_any()));
        for (key, dialect) in own.chain(runs) {
            stored.dialects.insert(key.to_owned(), dialect.name().to_owned());
        }
        for (_, model) in &shared.resolved {
            if let Some(limit) = model.default_max_tokens() {
                stored.max_tokens.insert(limit_key(model), limit);
            }
        }
    }

    /// Gives the models of these purposes the defaults that `stored` has.
    pub fn keep_defaults(&self, stored: &Stored, purposes: &[Purpose]) {
        let shared = self.shared();
        for (key, (purpose, choice)) in &shared.dialects {
            if purposes.contains(purpose) {
                // With the run's key set, a model's own entry is only a copy of it.
                let is_inherited = choice.inherits() && stored.dialects.contains_key(DIALECT_KEY);
                let key = if is_inherited { DIALECT_KEY } else { key };
                choice.keep(stored.dialects.get(key).and_then(|name| Dialect::named(name)));
            }
        }
        let of_first_release = stored.dialects.is_empty().then_some(&DEFAULT_MAX_TOKENS);
        for (purpose, model) in &shared.resolved {
            if purposes.contains(purpose)
                && let Some(&limit) = stored.max_tokens.get(&limit_key(model)).or(of_first_release)
            {
                model.keep_max_tokens(limit);
            }
        }
    }
}

fn limit_key(model: &Model) -> String {
    format!("{}.sampling.max_tokens", model.config_key())
}
