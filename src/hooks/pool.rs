//! Decides which worker takes a call, and when to start or end one.
//!
//! A call has a worker to itself for as long as it runs Python, so one that blocks, hangs or crashes
//! takes nobody with it. Only calls of one async function share a worker, and only once the earlier
//! ones have reached an `await`. If such a worker is lost, its calls may try again, each alone.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::worker::{Event, Process, Report};
use crate::types::Failure;

/// How long the first call in line waits for a worker to come free before another is started.
const PATIENCE: Duration = Duration::from_millis(20);
/// The same, while a worker runs a quick function. The wait is then due to load, which starting
/// a process would add to.
const PATIENCE_WITH_QUICK_CALLS: Duration = Duration::from_secs(1);
/// How long an abandoned call has to end before its worker is killed.
const GRACE: Duration = Duration::from_secs(1);

pub struct Pool {
    pub python: PathBuf,
    max_workers: usize,
    /// Such a pool has one worker, whatever that waits for, with the bridge's package in it.
    is_for_the_bridge: bool,
    /// Starting more at once than there are cores only makes each slower.
    max_starting: usize,
    line: tokio::sync::Mutex<()>,
    changed: Notify,
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    workers: BTreeMap<u64, Worker>,
    /// Numbers both workers and calls, from 1.
    last_number: u64,
}

struct Worker {
    outbox: UnboundedSender<String>,
    calls: HashMap<u64, Seat>,
    /// The function whose calls may join those that are here.
    shared_by: Option<usize>,
    is_warm: bool,
    _task: AbortOnDropHandle<()>,
}

struct Seat {
    news: UnboundedSender<News>,
    is_quick: bool,
    is_parked: bool,
    is_asking: bool,
    abandoned_at: Option<Instant>,
}

/// What the pool knows of a call's function.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// Calls with the same number here may run side by side in one worker.
    pub shared_by: Option<usize>,
    /// Whether its last call took next to no time.
    pub is_quick: bool,
}

pub enum News {
    Asked(Box<RawValue>),
    Ended(Box<RawValue>),
    /// The worker is gone or stuck. If it was shared, another call may be to blame.
    Lost {
        how: String,
        was_shared: bool,
    },
}

/// A call's place in a worker. Dropping it before the call has ended abandons the call.
pub struct Lease<'a> {
    pool: &'a Pool,
    worker: u64,
    call: u64,
    outbox: UnboundedSender<String>,
    news: UnboundedReceiver<News>,
}

impl Pool {
    pub fn new(python: PathBuf, max_workers: usize) -> Arc<Self> {
        Self::with(python, max_workers, false)
    }

    pub fn for_the_bridge(python: PathBuf) -> Arc<Self> {
        Self::with(python, 1, true)
    }

    fn with(python: PathBuf, max_workers: usize, is_for_the_bridge: bool) -> Arc<Self> {
        Arc::new(Self {
            python,
            max_workers,
            is_for_the_bridge,
            max_starting: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            line: tokio::sync::Mutex::default(),
            changed: Notify::new(),
            roster: Mutex::default(),
        })
    }

    /// Sends `request` to a worker.
    pub async fn lease(self: &Arc<Self>, terms: Terms, request: &str) -> io::Result<Lease<'_>> {
        let _first_in_line = self.line.lock().await;
        let since = Instant::now();
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            if let Some(lease) = self.seat(terms, since.elapsed())? {
                lease.send(format!("{{\"call\":{},\"request\":{request}}}\n", lease.call));
                return Ok(lease);
            }
            let _ = timeout(PATIENCE, changed).await;
        }
    }

    fn seat(
        self: &Arc<Self>,
        Terms { shared_by, is_quick }: Terms,
        waited: Duration,
    ) -> io::Result<Option<Lease<'_>>> {
        let mut roster = self.roster.lock();
        roster.last_number += 1;
        let call = roster.last_number;
        let find = |test: &dyn Fn(&Worker) -> bool| {
            roster.workers.iter().find(|(_, worker)| test(worker)).map(|(&number, _)| number)
        };
        let free = find(&|worker| worker.has_room_for(shared_by))
            .or_else(|| find(&|worker| worker.calls.is_empty()));
        if free.is_none() && (roster.workers.is_empty() || self.may_grow(&roster, waited)) {
            roster.workers.insert(call, self.start(call)?);
        }
        let number = free.unwrap_or(call);
        let Some(worker) = roster.workers.get_mut(&number) else { return Ok(None) };
        let (sender, news) = unbounded_channel();
        let seat =
            Seat { news: sender, is_quick, is_parked: false, is_asking: false, abandoned_at: None };
        worker.calls.insert(call, seat);
        worker.shared_by = shared_by;
        Ok(Some(Lease { pool: self, worker: number, call, outbox: worker.outbox.clone(), news }))
    }

    /// A worker that waits for rollbook is not counted, because the answer may need another hook.
    fn may_grow(&self, roster: &Roster, waited: Duration) -> bool {
        let workers = || roster.workers.values();
        let working = workers().filter(|worker| !worker.calls.values().any(|seat| seat.is_asking));
        let starting = workers().filter(|worker| !worker.is_warm);
        let mut seats = workers().flat_map(|worker| worker.calls.values());
        let is_soon_free = seats.any(|seat| seat.is_quick && !seat.is_parked && !seat.is_asking);
        waited >= if is_soon_free { PATIENCE_WITH_QUICK_CALLS } else { PATIENCE }
            && !self.is_for_the_bridge
            && working.count() < self.max_workers
            && starting.count() < self.max_starting
    }

    fn start(self: &Arc<Self>, number: u64) -> io::Result<Worker> {
        let process = Process::start(&self.python, self.is_for_the_bridge)?;
        let pool = Arc::downgrade(self);
        let (outbox, lines) = unbounded_channel();
        let work = async move {
            let on_report = |report| {
                if let Some(pool) = pool.upgrade() {
                    pool.hear(number, report);
                }
            };
            let how = tokio::select! {
                how = process.run(lines, on_report) => how,
                () = hung(&pool, number) => "hung".to_owned(),
            };
            if let Some(pool) = pool.upgrade() {
                pool.bury(number, &how);
            }
        };
        let _task = AbortOnDropHandle::new(tokio::runtime::Handle::current().spawn(work));
        Ok(Worker { outbox, calls: HashMap::new(), shared_by: None, is_warm: false, _task })
    }

    fn hear(&self, number: u64, Report { call, event, body }: Report) {
        self.update(number, |worker| match event {
            Event::Warm => worker.is_warm = true,
            Event::Parked => worker.with_seat(call, |seat| seat.is_parked = true),
            Event::Asked => worker.with_seat(call, |seat| seat.tell(News::Asked(body))),
            Event::Ended => {
                worker.with_seat(call, |seat| seat.tell(News::Ended(body)));
                worker.calls.remove(&call);
            }
            Event::Stalled => worker.evacuate(call),
        });
    }

    fn bury(&self, number: u64, how: &str) {
        let Some(worker) = self.roster.lock().workers.remove(&number) else { return };
        for seat in worker.calls.values() {
            seat.tell(News::Lost { how: how.to_owned(), was_shared: worker.calls.len() > 1 });
        }
        self.changed.notify_waiters();
    }

    fn update(&self, number: u64, change: impl FnOnce(&mut Worker)) {
        if let Some(worker) = self.roster.lock().workers.get_mut(&number) {
            change(worker);
        }
        self.changed.notify_waiters();
    }
}

/// Resolves once the worker holds a call that was abandoned and will not end.
async fn hung(pool: &Weak<Pool>, number: u64) {
    let is_hung = |pool: Arc<Pool>| {
        let roster = pool.roster.lock();
        let seats = roster.workers.get(&number).into_iter().flat_map(|it| it.calls.values());
        seats.filter_map(|seat| seat.abandoned_at).any(|at| at.elapsed() >= GRACE)
    };
    while !pool.upgrade().is_some_and(is_hung) {
        sleep(GRACE / 2).await;
    }
}

impl Worker {
    fn has_room_for(&self, function: Option<usize>) -> bool {
        let is_waiting = |seat: &Seat| seat.is_parked && seat.abandoned_at.is_none();
        function.is_some() && self.shared_by == function && self.calls.values().all(is_waiting)
    }

    fn with_seat(&mut self, call: u64, change: impl FnOnce(&mut Seat)) {
        if let Some(seat) = self.calls.get_mut(&call) {
            change(seat);
        }
    }

    /// Sends away every call but the one that holds the event loop. If none does, a task that one
    /// of them started is to blame: all go, and the worker is killed unless it recovers.
    fn evacuate(&mut self, culprit: u64) {
        let is_known = self.calls.contains_key(&culprit);
        self.shared_by = None;
        for (&call, seat) in self.calls.iter().filter(|&(&call, _)| call != culprit) {
            seat.tell(News::Lost { how: "stalled".to_owned(), was_shared: true });
            let _ = self.outbox.send(cancellation(call));
        }
        self.calls.retain(|&call, _| call == culprit || !is_known);
    }
}

impl Seat {
    fn tell(&self, news: News) {
        let _ = self.news.send(news);
    }
}

impl Lease<'_> {
    pub async fn news(&mut self) -> News {
        let lost = || News::Lost { how: "is gone".to_owned(), was_shared: false };
        self.news.recv().await.unwrap_or_else(lost)
    }

    pub fn answer(&self, ticket: u64, answer: &Result<Value, Failure>) {
        let line = match answer {
            Ok(value) => json!({"call": self.call, "ticket": ticket, "value": value}),
            Err(failure) => json!({"call": self.call, "ticket": ticket, "failure": failure}),
        };
        self.send(format!("{line}\n"));
    }

    pub fn set_asking(&self, is_asking: bool) {
        let set = |seat: &mut Seat| seat.is_asking = is_asking;
        self.pool.update(self.worker, |worker| worker.with_seat(self.call, set));
    }

    /// If the worker has gone, the news says so.
    fn send(&self, line: String) {
        let _ = self.outbox.send(line);
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let abandon = |seat: &mut Seat| {
            seat.abandoned_at = Some(Instant::now());
            self.send(cancellation(self.call));
        };
        self.pool.update(self.worker, |worker| worker.with_seat(self.call, abandon));
    }
}

fn cancellation(call: u64) -> String {
    format!("{{\"call\":{call}}}\n")
}
