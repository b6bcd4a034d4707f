//! The least that a benchmark's work can cost, with no eval around it. `run.py` builds and times it.
//!
//!     baselines http PORT BODIES_FILE REQUESTS CONCURRENCY
//!     baselines spawn COMMANDS CONCURRENCY

use std::error::Error;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

type Fallible = Result<(), Box<dyn Error + Send + Sync>>;

fn main() -> Fallible {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["http", port, bodies, requests, concurrency] => {
            let (port, bodies): (u16, _) = (port.parse()?, std::fs::read_to_string(bodies)?);
            let bodies: Vec<_> = bodies.lines().collect();
            in_parallel(requests.parse()?, concurrency.parse()?, |jobs| {
                let mut connection = BufReader::new(TcpStream::connect(("127.0.0.1", port))?);
                connection.get_ref().set_nodelay(true)?;
                for job in jobs {
                    post(&mut connection, bodies[job % bodies.len()])?;
                }
                Ok(())
            })
        }
        ["spawn", commands, concurrency] => {
            in_parallel(commands.parse()?, concurrency.parse()?, |jobs| {
                for _ in jobs {
                    let output = Command::new("bash").args(["-c", "echo hi"]).output()?;
                    assert_eq!(output.stdout, b"hi\n");
                }
                Ok(())
            })
        }
        _ => Err("benches/run.py runs this program".into()),
    }
}

/// Has `threads` workers take the numbers below `jobs` as they come free.
fn in_parallel(
    jobs: usize,
    threads: usize,
    work: impl Fn(&mut dyn Iterator<Item = usize>) -> Fallible + Sync,
) -> Fallible {
    let taken = AtomicUsize::new(0);
    let next = || Some(taken.fetch_add(1, Ordering::Relaxed)).filter(|&job| job < jobs);
    std::thread::scope(|scope| {
        let workers: Vec<_> =
            (0..threads).map(|_| scope.spawn(|| work(&mut std::iter::from_fn(next)))).collect();
        for worker in workers {
            worker.join().map_err(|_| "a worker panicked")??;
        }
        Ok(())
    })
}

/// Sends one request, and reads its reply without parsing it.
fn post(connection: &mut BufReader<TcpStream>, body: &str) -> Fallible {
    let head = "POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-length";
    connection.get_mut().write_all(format!("{head}: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    let status = line(connection)?;
    if !status.contains(" 200 ") {
        return Err(status.into());
    }
    let mut length = 0;
    loop {
        let header = line(connection)?;
        if header.is_empty() {
            return Ok(connection.read_exact(&mut vec![0; length])?);
        }
        if let Some(value) = header.strip_prefix("content-length: ") {
            length = value.parse()?;
        }
    }
}

fn line(connection: &mut impl BufRead) -> std::io::Result<String> {
    let mut line = String::new();
    connection.read_line(&mut line)?;
    Ok(line.trim_end().to_owned())
}
