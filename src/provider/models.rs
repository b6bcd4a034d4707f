//! The run's model settings, and the model that each role or judge gets from them.

mod defaults;
mod endpoints;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};

use self::endpoints::Endpoints;
use super::client::ClientSettings;
use super::connection::{Connection, Credentials};
use super::dialect::Encoder;
use super::dialect_choice::DialectChoice;
use super::health::Outage;
use super::http::ConnectionPool;
use super::model::{Backend, Model, ModelParts};
use super::prices::Prices;
use super::route::{self, BaseUrl, EnvLookup, Route};
use super::sampling::Sampling;
use super::secrets::Secrets;
use super::sim::{Simulated, is_simulated};
use super::tokens;
use crate::config::{Invalid, Table};
use crate::types::Purpose;

const DIALECT_KEY: &str = "client.dialect";

/// The run's `model`, `client`, `sampling` and `prices`. Cheap to clone.
#[derive(Clone)]
pub struct Models(Arc<RunDefaults>);

/// The settings at the top of the config, which roles and judges inherit.
struct RunDefaults {
    model: Option<String>,
    client: ClientSettings,
    sampling: Sampling,
    prices: Option<Prices>,
    /// False for a command that only checks the config.
    is_called: bool,
    env: EnvLookup,
    endpoints: Endpoints,
    shared: Mutex<SharedResources>,
    secrets: Arc<RwLock<Secrets>>,
}

/// What the models resolved so far have in common.
#[derive(Default)]
struct SharedResources {
    /// By the dotted key of the role's or the judge's own `client.dialect`.
    dialects: BTreeMap<String, (Purpose, Arc<DialectChoice>)>,
    /// That of the model which the run's `client.dialect` is chiefly for.
    runs_dialect: Option<Arc<DialectChoice>>,
    /// A pool has one connect timeout, so a role that sets another gets its own.
    pools: HashMap<(BaseUrl, Duration), Arc<ConnectionPool>>,
    /// Each variable that is needed and unset, and a model that needs it.
    unset: BTreeMap<(Purpose, String), String>,
    judges: Vec<Table>,
    resolved: Vec<(Purpose, Model)>,
    /// Each model that the run's own server is unlikely to have, with the error if it does not.
    doubtful: Vec<(Model, Invalid)>,
}

impl Models {
    /// Needs no model name and no key yet.
    pub fn from_config(root: &Table) -> Result<Self, Invalid> {
        Self::with_env(root, variable)
    }

    /// For another run that goes on at the same time, and shares each endpoint's limits and outages.
    pub fn beside(&self, root: &Table) -> Result<Self, Invalid> {
        let endpoints = self.0.endpoints.clone();
        Ok(Self(Arc::new(RunDefaults { endpoints, ..RunDefaults::read(root, variable)? })))
    }

    /// For a command that calls no model. Its judges get none, so none need be named.
    pub fn for_checking(root: &Table) -> Result<Self, Invalid> {
        Ok(Self(Arc::new(RunDefaults { is_called: false, ..RunDefaults::read(root, variable)? })))
    }

    fn with_env(root: &Table, env: EnvLookup) -> Result<Self, Invalid> {
        Ok(Self(Arc::new(RunDefaults::read(root, env)?)))
    }

    /// The model of a role: what `table` sets, over the run's settings. The run's key
    /// and headers apply only at the run's endpoint, and its prices only to its model there.
    pub fn resolve(&self, table: &Table) -> Result<Model, Invalid> {
        self.resolve_for(Purpose::Agent, table, &self.0.sampling)
    }

    /// Reads and checks the keys that [`resolve`](Self::resolve) does, and needs no model.
    pub fn check_role(&self, table: &Table) -> Result<(), Invalid> {
        model_name(table)?;
        ClientSettings::read(table)?;
        ClientSettings::read_address(table)?;
        Sampling::read(table)?;
        Prices::read(table)?;
        Ok(())
    }

    /// The run's sampling is part of what is being measured, so a judge does not inherit it.
    /// `None` only if these are [for checking](Self::for_checking).
    pub fn resolve_judge(&self, table: &Table) -> Result<Option<Model>, Invalid> {
        if !self.0.is_called {
            self.check_role(table)?;
            return Ok(None);
        }
        self.shared().judges.push(table.clone());
        self.resolve_for(Purpose::Judge, table, &Sampling::default()).map(Some)
    }

    /// The tables of the judges resolved so far.
    pub fn judges(&self) -> Vec<Table> {
        self.shared().judges.clone()
    }

    pub fn judge_models(&self) -> Vec<Model> {
        let resolved = self.shared().resolved.clone().into_iter();
        resolved.filter(|(purpose, _)| *purpose == Purpose::Judge).map(|(_, model)| model).collect()
    }

    /// The prices of the run's model and of those resolved so far, by what a stored call says of its
    /// model. A name that has several prices is left out.
    pub fn price_list(&self) -> BTreeMap<(Purpose, String), Prices> {
        let mut list = BTreeMap::new();
        for (purpose, model) in &self.shared().resolved {
            let listed = list.entry((*purpose, model.name().to_owned())).or_insert(model.prices());
            if *listed != model.prices() {
                *listed = None;
            }
        }
        if let Some(name) = &self.0.model {
            list.entry((Purpose::Agent, name.clone())).or_insert(self.0.prices);
        }
        list.into_iter().filter_map(|(model, prices)| Some((model, prices?))).collect()
    }

    /// Refuses a closed model that would be asked for at the server of an open one, unless that
    /// server lists it. Only then is anything sent.
    pub async fn check_served(&self) -> Result<(), Invalid> {
        let doubtful = std::mem::take(&mut self.shared().doubtful);
        for (model, error) in doubtful {
            if !model.is_listed().await {
                return Err(error);
            }
        }
        Ok(())
    }

    fn resolve_for(
        &self,
        purpose: Purpose,
        table: &Table,
        base: &Sampling,
    ) -> Result<Model, Invalid> {
        let run = &*self.0;
        let own_name = model_name(table)?;
        let own_client = ClientSettings::read(table)?.over(ClientSettings::read_address(table)?);
        let sampling = Sampling::read(table)?.over(base);
        let own_prices = Prices::read(table)?;
        let name = own_name.or_else(|| run.model.clone()).ok_or_else(no_model)?;

        let base_url = own_client.base_url.as_ref().or(run.client.base_url.as_ref());
        let route = if is_simulated(&name) {
            None
        } else {
            Some(Route::find(&name, base_url, run.env)?.ok_or_else(|| no_route(&name))?)
        };
        let endpoint = route.as_ref().map(|route| route.base_url.clone());
        let is_runs_model = run.model.as_ref() == Some(&name);
        // A local server answers to any name, so a model could be judging itself unnoticed.
        let is_beside_a_local_model = run.model.as_ref().is_some_and(|it| !route::has_prefix(it));
        if let (None, Some(url)) = (&own_client.base_url, &run.client.base_url)
            && let Some((providers_url, providers_name)) = route::at_its_provider(&name)
            && route.as_ref().is_some_and(|route| route.vendor.is_none())
            && !is_runs_model
            && (purpose == Purpose::Judge || is_beside_a_local_model)
        {
            let problem = format!(
                "is `{name}`, which would be sent to the run's own server; set `base_url` beside \
                 it, to {} if that server has this model, or to {providers_url} with the model \
                 `{providers_name}`",
                url.loggable()
            );
            table.refuse_if_new("model", problem)?;
        }
        let is_doubtful = own_client.base_url.is_none()
            && run.client.base_url.is_some()
            && route.as_ref().is_some_and(|route| route.vendor.is_none())
            && route::is_closed_model(&name)
            && is_beside_a_local_model
            && !run.model.as_deref().is_some_and(route::is_closed_model);
        let is_runs_endpoint = endpoint == run.endpoint() || (route.is_none() && is_runs_model);
        // Another endpoint, such as a simulated user's, need not be able to give tokens.
        let inherits_tokens = is_runs_endpoint || (run.endpoint().is_none() && route.is_some());
        let tokens = match (purpose, own_client.tokens) {
            (Purpose::Agent, None) if inherits_tokens => run.client.tokens,
            (Purpose::Agent, own) => own,
            _ => None,
        };
        let inherited =
            if is_runs_endpoint { run.client.clone() } else { run.client.without_endpoint() };
        let typed = (own_client.endpoint.dialect, inherited.endpoint.dialect);
        let dialect =
            route.as_ref().map(|it| Arc::new(DialectChoice::new(typed.0, typed.1, it, &sampling)));
        let mut client = own_client.over(inherited);
        client.tokens = tokens;
        tokens::check(&name, dialect.as_ref().map(|choice| choice.get()), &client)?;
        let inherited_prices = if is_runs_model && is_runs_endpoint { run.prices } else { None };
        let prices = own_prices.or(inherited_prices);

        let name_there = route.as_ref().map_or(&name, |route| &route.model).clone();
        let health = run.endpoints.health(&name, (endpoint.clone(), name_there));
        let backend = match route.zip(dialect) {
            Some((route, dialect)) => {
                let mut shared = self.shared();
                if is_runs_endpoint && (is_runs_model || shared.runs_dialect.is_none()) {
                    shared.runs_dialect = Some(dialect.clone());
                }
                let key = format!("{}.{DIALECT_KEY}", table.dotted_key());
                shared.dialects.insert(key, (purpose, dialect.clone()));
                drop(shared);
                self.remote(purpose, &name, route, dialect, &client, &sampling)?
            }
            None => Backend::Simulated(Simulated::named(&name, &sampling)?),
        };
        let throttle = run.endpoints.throttle(endpoint, run.model.clone());
        throttle.limit(client.endpoint.requests_per_minute, client.endpoint.tokens_per_minute);
        let (max_retries, secrets) = (client.max_retries(), run.secrets.clone());
        let (config_key, max_tokens) = (table.dotted_key(), sampling.max_tokens());
        let max_outage = client.max_outage();
        let parts = ModelParts {
            name,
            config_key,
            backend,
            throttle,
            health,
            prices,
            max_tokens,
            max_retries,
            max_outage,
            secrets,
        };
        let model = Model::new(parts);
        self.shared().resolved.push((purpose, model.clone()));
        if is_doubtful {
            self.shared().doubtful.push((model.clone(), not_served(table, model.name())));
        }
        Ok(model)
    }

    /// The keys and header values of every model resolved so far.
    pub fn secrets(&self) -> RwLockReadGuard<'_, Secrets> {
        self.0.secrets.read()
    }

    /// The models whose calls are being held.
    pub fn outages(&self) -> Vec<Outage> {
        self.0.endpoints.outages()
    }

    /// Refuses if a model resolved so far needs a variable that is unset.
    pub fn check_keys(&self) -> Result<(), Invalid> {
        self.check_keys_of(&[Purpose::Agent, Purpose::Judge])
    }

    /// A replay calls only the judges.
    pub fn check_judges_keys(&self) -> Result<(), Invalid> {
        self.check_keys_of(&[Purpose::Judge])
    }

    fn check_keys_of(&self, purposes: &[Purpose]) -> Result<(), Invalid> {
        match self.shared().unset.iter().find(|((purpose, _), _)| purposes.contains(purpose)) {
            None => Ok(()),
            Some(((_, var), model)) => Err(Invalid::new(format!(
                "the model `{model}` needs the environment variable {var}, which is not set; \
                 export it, or name another with --client.api-key-var"
            ))),
        }
    }

    fn remote(
        &self,
        purpose: Purpose,
        name: &str,
        route: Route,
        dialect: Arc<DialectChoice>,
        client: &ClientSettings,
        sampling: &Sampling,
    ) -> Result<Backend, Invalid> {
        let timeouts = client.timeouts();
        let credentials = Credentials::gather(&route, &client.endpoint, self.0.env)?;
        self.0.secrets.write().include(&credentials.secrets);
        let mut shared = self.shared();
        for var in &credentials.unset {
            shared.unset.insert((purpose, var.clone()), name.to_owned());
        }

        let id = (route.base_url.clone(), timeouts.connect);
        let pool = match shared.pools.get(&id) {
            Some(pool) => pool.clone(),
            None => Arc::new(ConnectionPool::new(&route.base_url, timeouts.connect)?),
        };
        shared.pools.insert(id, pool.clone());
        let encoder = Encoder::new(&route, client, sampling);
        let connection = Connection::new(pool, route, dialect, credentials, timeouts);
        let connection = connection.with_tokens(client.tokens == Some(true)).into();
        Ok(Backend::Remote { encoder: Box::new(encoder), connection })
    }

    fn shared(&self) -> MutexGuard<'_, SharedResources> {
        self.0.shared.lock()
    }
}

/// A key read from a file or a secret store often ends in a newline.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl RunDefaults {
    fn read(root: &Table, env: EnvLookup) -> Result<Self, Invalid> {
        Ok(Self {
            model: model_name(root)?,
            client: ClientSettings::read(root)?,
            sampling: Sampling::read(root)?,
            prices: Prices::read(root)?,
            is_called: true,
            env,
            endpoints: Endpoints::default(),
            shared: Mutex::default(),
            secrets: Arc::default(),
        })
    }

    /// The endpoint that the run's key and headers were meant for.
    fn endpoint(&self) -> Option<BaseUrl> {
        let name = self.model.as_deref().unwrap_or_default();
        let route = Route::find(name, self.client.base_url.as_ref(), self.env).ok()??;
        Some(route.base_url)
    }
}

impl fmt::Debug for Models {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Models").field(&self.0.model).finish()
    }
}

fn model_name(table: &Table) -> Result<Option<String>, Invalid> {
    match table.get::<String>("model")? {
        Some(name) if name.trim().is_empty() => {
            Err(table.invalid("model", "is empty; name a model"))
        }
        name => Ok(name),
    }
}

fn no_model() -> Invalid {
    Invalid::new(
        "no model is set; pass -m with a provider's model (-m openai/MODEL), a model on your own \
         server (-m MODEL --base-url http://localhost:8000/v1), or -m sim/demo to try without one",
    )
}

fn not_served(table: &Table, name: &str) -> Invalid {
    let problem = format!(
        "is `{name}`, which the run's own server does not list, so the run's model might answer in \
         its place; set `base_url` beside it, to its provider's URL, or to the run's if that server \
         does have it"
    );
    table.invalid("model", problem)
}

fn no_route(name: &str) -> Invalid {
    Invalid::new(format!(
        "nothing says where the model `{name}` is; pass --base-url URL, set OPENAI_BASE_URL, or \
         start the name with one of {}",
        route::prefixes()
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::config::{Config, Layer};

    /// Resolves the table `role`, with no variable set.
    fn resolve(config: Value) -> Result<(Models, Model), Invalid> {
        let root = Table::of(config);
        let models = Models::with_env(&root, |_| None)?;
        let model = models.resolve(&root.table("role"))?;
        root.finish().map(|()| (models, model))
    }

    #[test]
    fn the_runs_key_headers_and_prices_stay_with_its_endpoint_and_model() {
        for (role, variables, is_priced) in [
            (json!({}), vec!["KEY", "TEAM"], true),
            (json!({"base_url": "http://a/v1/"}), vec!["KEY", "TEAM"], true),
            (json!({"model": "other"}), vec!["KEY", "TEAM"], false),
            (json!({"client": {"base_url": "http://b/v1"}}), vec![], false),
            (json!({"base_url": "http://b/v1", "api_key_var": "OWN"}), vec!["OWN"], false),
            (json!({"model": "sim/demo"}), vec![], false),
        ] {
            let client = json!({"type": "eval", "base_url": "http://a/v1", "api_key_var": "KEY",
                "headers_from_env": {"X-Team": "TEAM"}});
            let prices = json!({"input": 1, "output": 2});
            let config = json!({"model": "m", "client": client, "prices": prices, "role": role});
            let (models, model) = resolve(config).unwrap();
            let unset: Vec<_> = models.shared().unset.keys().map(|(_, var)| var.clone()).collect();
            assert_eq!(unset, variables, "{role}");
            assert_eq!(models.check_keys().is_ok(), variables.is_empty());
            assert_eq!(model.0.prices.is_some(), is_priced, "{role}");
        }
    }

    #[test]
    fn a_key_named_for_one_vendor_does_not_go_to_another() {
        let config = json!({"model": "openai/a", "client": {"api_key_var": "WORK_KEY"},
            "role": {"model": "deepseek/b"}});
        let error = resolve(config).unwrap().0.check_keys().unwrap_err().to_string();
        assert!(
            error.contains("`deepseek/b` needs the environment variable DEEPSEEK_API_KEY"),
            "{error}"
        );
    }

    #[test]
    fn a_model_that_cannot_be_found_is_refused_with_the_next_step() {
        for (config, expected) in [
            (json!({}), "-m sim/demo"),
            (json!({"model": "gpt"}), "--base-url"),
            (json!({"model": "sim/dmeo"}), "sim/demo"),
        ] {
            let error = resolve(config).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn only_keys_that_change_results_are_in_the_identity() {
        let identity = |tree| {
            let config = Config::new(vec![Layer::derived("test", tree)]);
            Models::from_config(&config.root()).unwrap();
            config.identity()
        };
        let client = json!({"base_url": "http://a", "api_key_var": "K", "headers": {"a": "b"},
            "timeout": 9, "max_retries": 1, "stream": true, "tokens_per_minute": 5});
        let changed = identity(json!({"model": "m", "client": client, "sampling": {"top_k": 2},
            "prices": {"input": 1, "output": 1}}));
        let differences = identity(json!({"model": "m"})).differences(&changed);
        assert_eq!(differences.iter().map(|d| &d.key).collect::<Vec<_>>(), ["sampling.top_k"]);
    }
}
