//! The flags that say how to read a table.

use serde_json::json;

use crate::types::Object;

/// The readers' messages name these as they are spelt for `eval`, so that spelling works too.
#[derive(Debug, clap::Args)]
pub struct DataFlags {
    /// The text's encoding [default: UTF-8]
    #[arg(long = "data.encoding", alias = "env.taskset.data.encoding", value_name = "NAME")]
    encoding: Option<String>,
    /// What separates the cells [default: detected]
    #[arg(long = "data.delimiter", value_name = "CHARACTER")]
    delimiter: Option<String>,
    /// The line of the header [default: detected]
    #[arg(long = "data.header-line", alias = "data.header_line", value_name = "N")]
    header_line: Option<u64>,
    /// The names of the columns, for a file with no header
    #[arg(long = "data.columns", value_name = "NAMES", value_delimiter = ',')]
    names: Option<Vec<String>>,
    /// The sheet of a workbook
    #[arg(long = "data.sheet", alias = "env.taskset.data.sheet", value_name = "NAME")]
    sheet: Option<String>,
    /// The key of a JSON object under which the rows are
    #[arg(long = "data.field", alias = "env.taskset.data.field", value_name = "KEY")]
    field: Option<String>,
}

impl DataFlags {
    /// As keys of a taskset's `[data]`.
    pub fn keys(&self) -> Object {
        let keys = [
            ("encoding", json!(self.encoding)),
            ("delimiter", json!(self.delimiter)),
            ("header_line", json!(self.header_line)),
            ("columns", json!(self.names)),
            ("sheet", json!(self.sheet)),
            ("field", json!(self.field)),
        ];
        let given = keys.into_iter().filter(|(_, value)| !value.is_null());
        given.map(|(key, value)| (key.to_owned(), value)).collect()
    }
}
