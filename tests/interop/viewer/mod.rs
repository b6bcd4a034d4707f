//! The viewer in real Chromium. Each test sets up a database and a server, and has the
//! [`driver`] play the scenario that is beside it.

mod driver;
mod figures;
mod formatting;
mod live;
mod login;
mod report;
mod review;
mod tour;
mod transcript;
