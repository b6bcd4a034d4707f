//! The one type that holds every value of a task's field, and Arrow arrays of that type.

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Float64Builder, Int64Builder, ListBuilder, StringBuilder,
    StructBuilder,
};
use arrow_schema::{DataType, Field};
use indexmap::IndexMap;
use serde_json::Value;

use super::spool::EXACT_IN_FLOAT;
use crate::types::json;

/// An object with more values than this, over all rows, is a map and no record.
const MAX_WIDTH: usize = 256;
const MAX_DEPTH: usize = 16;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Shape {
    /// Every value so far was null.
    #[default]
    Unknown,
    Boolean,
    /// `fits_float` while a float would hold each one exactly.
    Integer {
        fits_float: bool,
    },
    Real,
    /// Also for mixed values, of which those that are not text are written as JSON.
    Text,
    List(Box<Shape>),
    Struct(IndexMap<String, Shape>),
}

impl Shape {
    /// Becomes the narrowest shape that holds `value` too.
    pub fn widen(&mut self, value: &Value) {
        if self.widen_within(value, MAX_DEPTH) && self.width() > MAX_WIDTH {
            *self = Self::Text;
        }
    }

    /// How many columns it takes in Parquet.
    pub fn width(&self) -> usize {
        match self {
            Self::List(item) => item.width(),
            Self::Struct(members) => members.values().map(Self::width).sum::<usize>().max(1),
            _ => 1,
        }
    }

    /// Call it after the last value. Turns the structs that some reader refuses into text: those
    /// with no member, with a nameless one, or with two that differ only in case.
    pub fn finish(&mut self) {
        match self {
            Self::List(item) => item.finish(),
            Self::Struct(members) => {
                let mut names: Vec<_> = members.keys().map(|name| name.to_lowercase()).collect();
                names.sort();
                names.dedup();
                if names.first().is_none_or(String::is_empty) || names.len() < members.len() {
                    *self = Self::Text;
                } else {
                    members.values_mut().for_each(Self::finish);
                }
            }
            _ => {}
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Unknown | Self::Text => DataType::Utf8,
            Self::Boolean => DataType::Boolean,
            Self::Integer { .. } => DataType::Int64,
            Self::Real => DataType::Float64,
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Struct(members) => {
                let fields =
                    members.iter().map(|(name, it)| Field::new(name, it.data_type(), true));
                DataType::Struct(fields.collect())
            }
        }
    }

    /// Adds `value` to a builder of this shape's [type](Self::data_type). `None` if it does not fit.
    pub fn append(&self, value: &Value, builder: &mut dyn ArrayBuilder) -> Option<()> {
        let (builder, known) = (builder.as_any_mut(), Some(value).filter(|value| !value.is_null()));
        match self {
            Self::Unknown | Self::Text => {
                builder.downcast_mut::<StringBuilder>()?.append_option(json::text(value));
            }
            Self::Boolean => {
                let flag = if known.is_some() { Some(value.as_bool()?) } else { None };
                builder.downcast_mut::<BooleanBuilder>()?.append_option(flag);
            }
            Self::Integer { .. } => {
                let number = if known.is_some() { Some(value.as_i64()?) } else { None };
                builder.downcast_mut::<Int64Builder>()?.append_option(number);
            }
            Self::Real => {
                let number = if known.is_some() { Some(value.as_f64()?) } else { None };
                builder.downcast_mut::<Float64Builder>()?.append_option(number);
            }
            Self::List(shape) => {
                let list = builder.downcast_mut::<ListBuilder<Box<dyn ArrayBuilder>>>()?;
                if let Some(items) = known {
                    for item in items.as_array()? {
                        shape.append(item, list.values().as_mut())?;
                    }
                }
                list.append(known.is_some());
            }
            Self::Struct(members) => {
                let record = builder.downcast_mut::<StructBuilder>()?;
                for ((name, shape), member) in members.iter().zip(record.field_builders_mut()) {
                    shape.append(&value[name], member.as_mut())?;
                }
                record.append(known.is_some());
            }
        }
        Some(())
    }

    /// Returns whether a struct gained a member.
    fn widen_within(&mut self, value: &Value, depth: usize) -> bool {
        if *self == Self::Unknown {
            *self = Self::of(value, depth);
        }
        let mut has_grown = false;
        match (&mut *self, value) {
            (_, Value::Null) | (Self::Text, _) | (Self::Boolean, Value::Bool(_)) => {}
            (Self::Integer { fits_float }, Value::Number(number)) if number.is_i64() => {
                *fits_float &= is_exact_in_float(number);
            }
            (Self::Integer { fits_float: true } | Self::Real, Value::Number(number))
                if is_exact_in_float(number) =>
            {
                *self = Self::Real;
            }
            (Self::List(shape), Value::Array(items)) => {
                for item in items {
                    has_grown |= shape.widen_within(item, depth - 1);
                }
            }
            (Self::Struct(shapes), Value::Object(members)) => {
                for (name, member) in members {
                    has_grown |= !shapes.contains_key(name);
                    let shape = shapes.entry(name.clone()).or_default();
                    has_grown |= shape.widen_within(member, depth - 1);
                }
            }
            _ => *self = Self::Text,
        }
        has_grown
    }

    /// The narrowest shape of `value`'s kind, which may not hold it yet.
    fn of(value: &Value, depth: usize) -> Self {
        match value {
            Value::Null => Self::Unknown,
            Value::Bool(_) => Self::Boolean,
            Value::Number(_) => Self::Integer { fits_float: true },
            Value::Array(_) if depth > 0 => Self::List(Box::default()),
            Value::Object(_) if depth > 0 => Self::Struct(IndexMap::new()),
            _ => Self::Text,
        }
    }
}

fn is_exact_in_float(number: &serde_json::Number) -> bool {
    number.is_f64() || number.as_i64().is_some_and(|whole| whole.unsigned_abs() <= EXACT_IN_FLOAT)
}
