//! Reads a request's body only once there is room for it. Until then it stays with the client.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::EXPECT;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::MethodRouter;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::problem::Problem;

/// Others wait while a body is read, so it may not pause or take longer than these.
const MAX_PAUSE: Duration = Duration::from_secs(20);
const MAX_TIME: Duration = Duration::from_secs(600);
const MAX_LONG_FORM_BYTES: u32 = 4 << 20;
const ROOM_FOR_LONG_FORMS: u32 = 16 << 20;

/// The memory that one route's bodies share.
#[derive(Clone)]
pub struct BodyRoom {
    max_each: u32,
    free_bytes: Arc<Semaphore>,
}

/// A body's share of the room. Work that outlives its request must keep this, from the request's
/// extensions.
#[derive(Clone)]
pub struct Turn {
    _bytes: Arc<OwnedSemaphorePermit>,
}

impl BodyRoom {
    pub fn new(max_each: u32, max_together: u32) -> Self {
        let free_bytes = Semaphore::new(max_together.max(max_each) as usize);
        Self { max_each, free_bytes: Arc::new(free_bytes) }
    }

    /// Hands over each chunk, up to the limit on a body.
    async fn read(&self, body: Body, mut take: impl FnMut(&[u8])) -> Result<(), Problem> {
        let (mut chunks, mut bytes, end) = (body.into_data_stream(), 0, Instant::now() + MAX_TIME);
        loop {
            let next = timeout_at(end.min(Instant::now() + MAX_PAUSE), chunks.next()).await;
            let Some(chunk) = next.map_err(|_| too_slow())? else { return Ok(()) };
            let chunk =
                chunk.map_err(|error| Problem::invalid(format!("the body is cut off: {error}")))?;
            bytes += chunk.len();
            if bytes > self.max_each as usize {
                return Err(self.too_large());
            }
            take(&chunk);
        }
    }

    fn too_large(&self) -> Problem {
        let message = match self.max_each >> 20 {
            0 => format!("the body is over {} bytes", self.max_each),
            mebibytes => format!("the body is over {mebibytes} MiB; send it in parts"),
        };
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    }
}

/// For a route that takes what would not fit in a URL, from those who may read.
pub fn with_long_form<S: Clone + Send + Sync + 'static>(route: MethodRouter<S>) -> MethodRouter<S> {
    let room = BodyRoom::new(MAX_LONG_FORM_BYTES, ROOM_FOR_LONG_FORMS);
    route.route_layer(from_fn_with_state(room, read_in_turn))
}

/// Bodies take their turns in the order in which they came.
pub async fn read_in_turn(
    State(room): State<BodyRoom>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (mut head, body) = request.into_parts();
    let declared = body.size_hint().exact();
    let wanted = declared.unwrap_or(room.max_each.into());
    if wanted > room.max_each.into() {
        // Most clients read no answer until they have sent their body.
        if !head.headers.contains_key(EXPECT) {
            room.read(body, |_| {}).await?;
        }
        return Err(room.too_large());
    }
    let waiting = room.free_bytes.clone().acquire_many_owned(wanted as u32);
    let mut permit = waiting.await.map_err(Problem::internal)?;
    let mut bytes = Vec::with_capacity(declared.unwrap_or(0) as usize);
    room.read(body, |chunk| bytes.extend_from_slice(chunk)).await?;
    drop(permit.split((wanted as usize).saturating_sub(bytes.len())));

    let turn = Turn { _bytes: Arc::new(permit) };
    head.extensions.insert(turn.clone());
    let response = next.run(Request::from_parts(head, bytes.into())).await;
    drop(turn);
    Ok(response)
}

fn too_slow() -> Problem {
    let (pause, time) = (MAX_PAUSE.as_secs(), MAX_TIME.as_secs());
    let message = format!("the body paused for {pause} s or took over {time} s; send it again");
    Problem::new(StatusCode::REQUEST_TIMEOUT, message)
}
