//! Takes some keys from one config and the rest from another, as a replay does.

use super::key::Key;
use super::{Identity, Layer, Stored};

impl Stored {
    /// This config, with everything under the dotted `keys` as the layers of `today` have it.
    /// Files that those keys name are read again.
    pub fn with_keys_from(&self, keys: &[&str], today: &[Layer]) -> Self {
        let keys: Vec<_> = keys.iter().map(|key| Key::dotted(key)).collect();
        let kept = self.layers.iter().map(|layer| layer.split(&keys).1);
        let taken = today.iter().map(|layer| layer.split(&keys).0);
        let layers = kept.chain(taken).filter(|layer| !layer.is_empty()).collect();
        let mut files = self.files.clone();
        files.retain(|path, _| {
            !std::path::Path::new(path).exists() || !self.names_under(&keys, path)
        });
        Self { layers, files, ..Self::default() }
    }

    /// Whether some text under `keys` is the path of the kept file `file`.
    fn names_under(&self, keys: &[Key], file: &str) -> bool {
        self.layers.iter().any(|layer| layer.split(keys).0.names_file(file))
    }
}

impl Identity {
    /// This identity, with everything under the dotted `keys` as `today` has it.
    pub fn with_keys_from(&self, keys: &[&str], today: &Self) -> Self {
        let is_under = |key: &str| {
            let rests = keys.iter().filter_map(|prefix| key.strip_prefix(prefix));
            rests.into_iter().any(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let kept = self.0.iter().filter(|(key, _)| !is_under(key));
        let taken = today.0.iter().filter(|(key, _)| is_under(key));
        Self(kept.chain(taken).map(|(key, value)| (key.clone(), value.clone())).collect())
    }
}
