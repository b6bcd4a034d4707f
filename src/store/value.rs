//! An owned value to bind to a statement, for either SQL library.

use std::borrow::Cow;
use std::time::Duration;

use rusqlite::types::{ToSql, ToSqlOutput, ValueRef};

use crate::secrets;
use crate::types::{CallId, Digest, MessageId, RunId, ScoringId, TaskId};

#[derive(Debug, Clone)]
pub enum SqlValue {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Blob(Vec<u8>),
}

impl SqlValue {
    /// The value as it may be stored. Both connections bind every value through this.
    pub fn masked(self) -> Self {
        match self {
            Self::Text(text) => match secrets::mask(&text) {
                Cow::Owned(masked) => Self::Text(masked),
                Cow::Borrowed(_) => Self::Text(text),
            },
            Self::Blob(mut blob) => {
                secrets::overwrite(&mut blob);
                Self::Blob(blob)
            }
            other => other,
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Blob(blob) => blob.len(),
            _ => size_of::<Self>(),
        }
    }
}

impl ToSql for SqlValue {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(blob) => ValueRef::Blob(blob),
        }))
    }
}

macro_rules! value_from {
    ($($value:ident: $type:ty => $converted:expr,)*) => {$(
        impl From<$type> for SqlValue {
            fn from($value: $type) -> Self {
                $converted
            }
        }
    )*};
}

value_from! {
    number: i64 => Self::Integer(number),
    number: i32 => Self::Integer(number.into()),
    number: u16 => Self::Integer(number.into()),
    number: u32 => Self::Integer(number.into()),
    number: u64 => Self::Integer(number.try_into().unwrap_or(i64::MAX)),
    number: usize => (number as u64).into(),
    flag: bool => Self::Integer(flag.into()),
    number: f64 => Self::Real(number),
    text: String => Self::Text(text),
    text: &str => Self::Text(text.to_owned()),
    blob: Vec<u8> => Self::Blob(blob),
    digest: Digest => Self::Blob(digest.0.to_vec()),
    span: Duration => (span.as_millis() as u64).into(),
    id: RunId => Self::Integer(id.0),
    id: TaskId => Self::Integer(id.0),
    id: ScoringId => Self::Integer(id.0),
    id: MessageId => Self::Integer(id.0),
    id: CallId => Self::Integer(id.0),
}

impl<T: Into<SqlValue>> From<Option<T>> for SqlValue {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// An array of [`SqlValue`]s, each converted from its expression.
macro_rules! row {
    ($($value:expr),* $(,)?) => { [$($crate::store::value::SqlValue::from($value)),*] };
}
pub(super) use row;
