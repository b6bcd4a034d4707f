//! What has been learnt of each endpoint, which every model that is served there shares.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::provider::health::{Health, Outage};
use crate::provider::route::BaseUrl;
use crate::provider::throttle::Throttle;

/// Clones share their state. The simulated models are at the endpoint that has no URL.
#[derive(Clone, Default)]
pub struct Endpoints(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    /// By the endpoint, and then by the model of the runs that call it.
    throttles: HashMap<Option<BaseUrl>, HashMap<Option<String>, Arc<Throttle>>>,
    /// By the endpoint, and the model's name there.
    health: HashMap<(Option<BaseUrl>, String), Arc<Health>>,
}

impl Endpoints {
    pub fn throttle(&self, endpoint: Option<BaseUrl>, runs_model: Option<String>) -> Arc<Throttle> {
        let label = endpoint.as_ref().map_or_else(|| "sim".to_owned(), BaseUrl::loggable);
        let mut known = self.0.lock();
        let there = known.throttles.entry(endpoint).or_default();
        let new = there.values().next().map_or_else(|| Throttle::new(label), |it| it.beside());
        there.entry(runs_model).or_insert_with(|| Arc::new(new)).clone()
    }

    /// `name` is the model's for the user.
    pub fn health(&self, name: &str, id: (Option<BaseUrl>, String)) -> Arc<Health> {
        let new = || Arc::new(Health::new(name.to_owned()));
        self.0.lock().health.entry(id).or_insert_with(new).clone()
    }

    /// Of every model whose calls are being held.
    pub fn outages(&self) -> Vec<Outage> {
        self.0.lock().health.values().filter_map(|health| health.outage()).collect()
    }
}
