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
    throttles: HashMap<Option<BaseUrl>, Arc<Throttle>>,
    /// By the endpoint, and the model's name there.
    health: HashMap<(Option<BaseUrl>, String), Arc<Health>>,
}

impl Endpoints {
    pub fn throttle(&self, endpoint: Option<BaseUrl>) -> Arc<Throttle> {
        let new = |url: &Option<BaseUrl>| {
            let label = url.as_ref().map_or_else(|| "sim".to_owned(), BaseUrl::loggable);
            Arc::new(Throttle::new(label))
        };
        self.0.lock().throttles.entry(endpoint).or_insert_with_key(new).clone()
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
