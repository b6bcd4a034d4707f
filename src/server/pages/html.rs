//! From a template to a response.

use askama::Template;
use axum::response::Html;

use crate::server::problem::Problem;

pub type Page = Result<Html<String>, Problem>;

pub fn render(page: &impl Template) -> Page {
    Ok(Html(page.render().map_err(Problem::internal)?))
}
