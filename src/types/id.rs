//! Identifiers. Row ids mean something in one file only; text ids survive export and merge.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

macro_rules! row_id {
    ($($name:ident),*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) i64);
    )*};
}

row_id!(RunId, TaskId, ScoringId, MessageId, CallId);

macro_rules! text_id {
    ($($name:ident),*) => {$(
        #[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// A new UUIDv7. These sort by time, so their index only grows at its end.
            pub fn mint() -> Self {
                Self(Uuid::now_v7().simple().to_string())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(id: String) -> Self {
                Self(id)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

text_id!(EpisodeId, TraceId);

/// The first 128 bits of a SHA-256 hash. Displays as hex.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self::finish(Sha256::new_with_prefix(bytes))
    }

    /// Hashes a sequence of fields so that no two different sequences run together.
    pub fn of_fields<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hasher = Sha256::new();
        for field in fields {
            hasher.update((field.len() as u64).to_le_bytes());
            hasher.update(field);
        }
        Self::finish(hasher)
    }

    /// Hashes compact JSON with the keys of every object sorted.
    pub fn of_json(mut value: Value) -> Self {
        value.sort_all_objects();
        Self::of(&serde_json::to_vec(&value).expect("a value has no keys but strings"))
    }

    /// The digest of this one followed by `next`.
    pub fn then(self, next: Digest) -> Self {
        Self::of_fields([&self.0[..], &next.0[..]])
    }

    fn finish(hasher: Sha256) -> Self {
        let mut prefix = [0; 16];
        prefix.copy_from_slice(&hasher.finalize()[..16]);
        Self(prefix)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}
