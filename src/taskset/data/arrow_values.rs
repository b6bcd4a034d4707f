//! An Arrow row as JSON. Bytes become base64, and dates, times and decimals text.

use std::cell::Cell;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, RecordBatch, downcast_dictionary_array, downcast_temporal_array,
};
use arrow_schema::{DataType, Fields, TimeUnit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::errors::too_many_values;
use crate::input::json::{MAX_DEPTH, MAX_ROW_BYTES};
use crate::taskset::columns::quoted;
use crate::types::Object;
use crate::types::json::MAX_VALUES;

pub fn row(batch: &RecordBatch, at: usize) -> Result<Object, ValueError> {
    let budget =
        Budget { values: &Cell::new(MAX_VALUES), bytes: &Cell::new(MAX_ROW_BYTES), depth: 0 };
    object(batch.schema_ref().fields(), batch.columns(), at, budget)
}

/// Why a row has no JSON form.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("{}", too_many_values())]
    TooManyValues,
    #[error("it is nested more than {MAX_DEPTH} deep; drop or flatten it")]
    TooDeep,
    #[error("the row is over {} MiB; drop or split it", MAX_ROW_BYTES >> 20)]
    TooLarge,
    #[error("its type, {0}, has no JSON form; drop or convert it")]
    UnsupportedType(DataType),
    #[error("the column {}: {cause}", quoted(.name))]
    InColumn { name: String, cause: Box<ValueError> },
}

/// The values and bytes that a row may still use. A small file can decode to a row of any size.
#[derive(Clone, Copy)]
struct Budget<'a> {
    values: &'a Cell<usize>,
    bytes: &'a Cell<usize>,
    depth: usize,
}

impl Budget<'_> {
    /// Counts a value, and gives the budget inside it.
    fn enter_value(self) -> Result<Self, ValueError> {
        self.values.set(self.values.get().checked_sub(1).ok_or(ValueError::TooManyValues)?);
        if self.depth >= MAX_DEPTH {
            return Err(ValueError::TooDeep);
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    fn take_bytes(self, bytes: usize) -> Result<(), ValueError> {
        self.bytes.set(self.bytes.get().checked_sub(bytes).ok_or(ValueError::TooLarge)?);
        Ok(())
    }
}

fn object(
    fields: &Fields,
    columns: &[ArrayRef],
    at: usize,
    budget: Budget<'_>,
) -> Result<Object, ValueError> {
    let members =
        fields.iter().zip(columns).map(|(field, column)| match json(column, at, budget) {
            Ok(value) => Ok((field.name().clone(), value)),
            Err(why) if budget.depth > 0 => Err(why),
            Err(why) => {
                Err(ValueError::InColumn { name: field.name().clone(), cause: Box::new(why) })
            }
        });
    members.collect()
}

fn json(array: &dyn Array, at: usize, budget: Budget<'_>) -> Result<Value, ValueError> {
    let budget = budget.enter_value()?;
    macro_rules! number {
        ($kind:ty) => {
            array.as_primitive::<$kind>().value(at)
        };
    }
    // Through its shortest text, so that 0.1 does not become 0.10000000149011612.
    let narrow = |float: f32| float.to_string().parse::<f64>().ok().into();
    let bytes = |bytes: &[u8]| {
        budget.take_bytes(bytes.len()).map(|()| BASE64_STANDARD.encode(bytes).into())
    };
    let text = |text: &str| budget.take_bytes(text.len()).map(|()| text.into());
    let seconds = |ticks: i64, per_second: f64| (ticks as f64 / per_second).into();
    let list = |items: ArrayRef| (0..items.len()).map(|at| json(&items, at, budget)).collect();
    Ok(match array.data_type() {
        DataType::Null => Value::Null,
        _ if array.is_null(at) => Value::Null,
        DataType::Boolean => array.as_boolean().value(at).into(),
        DataType::Int8 => number!(Int8Type).into(),
        DataType::Int16 => number!(Int16Type).into(),
        DataType::Int32 => number!(Int32Type).into(),
        DataType::Int64 => number!(Int64Type).into(),
        DataType::UInt8 => number!(UInt8Type).into(),
        DataType::UInt16 => number!(UInt16Type).into(),
        DataType::UInt32 => number!(UInt32Type).into(),
        DataType::UInt64 => number!(UInt64Type).into(),
        DataType::Float16 => narrow(number!(Float16Type).to_f32()),
        DataType::Float32 => narrow(number!(Float32Type)),
        DataType::Float64 => number!(Float64Type).into(),
        DataType::Decimal32(..) => array.as_primitive::<Decimal32Type>().value_as_string(at).into(),
        DataType::Decimal64(..) => array.as_primitive::<Decimal64Type>().value_as_string(at).into(),
        DataType::Decimal128(..) => {
            array.as_primitive::<Decimal128Type>().value_as_string(at).into()
        }
        DataType::Decimal256(..) => {
            array.as_primitive::<Decimal256Type>().value_as_string(at).into()
        }
        DataType::Utf8 => text(array.as_string::<i32>().value(at))?,
        DataType::LargeUtf8 => text(array.as_string::<i64>().value(at))?,
        DataType::Utf8View => text(array.as_string_view().value(at))?,
        DataType::Binary => bytes(array.as_binary::<i32>().value(at))?,
        DataType::LargeBinary => bytes(array.as_binary::<i64>().value(at))?,
        DataType::BinaryView => bytes(array.as_binary_view().value(at))?,
        DataType::FixedSizeBinary(_) => bytes(array.as_fixed_size_binary().value(at))?,
        DataType::List(_) => return list(array.as_list::<i32>().value(at)),
        DataType::LargeList(_) => return list(array.as_list::<i64>().value(at)),
        DataType::FixedSizeList(..) => return list(array.as_fixed_size_list().value(at)),
        DataType::Struct(fields) => object(fields, array.as_struct().columns(), at, budget)?.into(),
        DataType::Map(..) => {
            let entries = array.as_map().value(at);
            let entry = |at| {
                let key = crate::taskset::prompt::text(&json(entries.column(0), at, budget)?);
                Ok((key, json(entries.column(1), at, budget)?))
            };
            return (0..entries.len()).map(entry).collect();
        }
        DataType::Duration(TimeUnit::Second) => seconds(number!(DurationSecondType), 1e0),
        DataType::Duration(TimeUnit::Millisecond) => seconds(number!(DurationMillisecondType), 1e3),
        DataType::Duration(TimeUnit::Microsecond) => seconds(number!(DurationMicrosecondType), 1e6),
        DataType::Duration(TimeUnit::Nanosecond) => seconds(number!(DurationNanosecondType), 1e9),
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => array.key(at).map_or(Ok(Value::Null), |key| json(array.values(), key, budget))?,
            _ => Value::Null
        ),
        kind => downcast_temporal_array!(
            array => match kind {
                DataType::Date32 | DataType::Date64 => array.value_as_date(at).map(|it| it.to_string()),
                DataType::Timestamp(_, zone) => {
                    let zone = if zone.is_some() { "Z" } else { "" };
                    array.value_as_datetime(at).map(|it| format!("{it:?}{zone}"))
                }
                _ => array.value_as_time(at).map(|it| it.to_string()),
            }
            .into(),
            _ => return Err(ValueError::UnsupportedType(kind.clone()))
        ),
    })
}
