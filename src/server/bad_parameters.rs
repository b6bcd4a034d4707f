//! Keeps a page, and its forms, when its URL has a parameter that cannot be used. The page is made
//! again without it, and says so at the top.

use askama::Template;
use axum::extract::Request;
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;

use super::insertion::{insert, is_page};
use super::link::Link;
use super::problem::{Problem, is_api};

/// In `base.html`.
const PLACE_OF_NOTICE: &str = "<!-- bad parameters -->";

#[derive(Template)]
#[template(path = "bad_parameters.html")]
struct Notice {
    problems: Vec<Problem>,
    /// The page that is shown.
    link: Link,
}

pub async fn leave_out(here: Link, request: Request, next: Next) -> Result<Response, Problem> {
    if request.method() != Method::GET || is_api(request.uri()) {
        return Ok(next.run(request).await);
    }
    let (mut head, body) = request.into_parts();
    let refusal = next.clone().run(Request::from_parts(head.clone(), body)).await;
    let mut notice = Notice { problems: Vec::new(), link: here };
    let mut latest = None;
    while notice.take_up(latest.as_ref().unwrap_or(&refusal)) {
        head.uri = notice.link.to_string().parse().map_err(Problem::invalid)?;
        latest = Some(next.clone().run(Request::from_parts(head.clone(), ().into())).await);
    }
    let Some(mut page) = latest.filter(|page| page.status().is_success() && is_page(page)) else {
        return Ok(refusal);
    };
    *page.status_mut() = refusal.status();
    insert(page, PLACE_OF_NOTICE, &notice.render().map_err(Problem::internal)?).await
}

impl Notice {
    /// Whether `response` blames a parameter that the link still had.
    fn take_up(&mut self, response: &Response) -> bool {
        let Some(mut problem) = response.extensions().get::<Problem>().cloned() else {
            return false;
        };
        problem.parameters.retain(|name| self.link.value(name).is_some());
        if problem.parameters.is_empty() {
            return false;
        }
        for name in &problem.parameters {
            self.link = self.link.without(name);
        }
        self.problems.push(problem);
        true
    }
}
