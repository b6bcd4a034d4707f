//! A report as one file: the viewer's templates as HTML, or Markdown for a pull request.

mod blocks;
mod html;
mod markdown;
mod standalone;
mod text;

pub use html::html;
pub use markdown::markdown;
