//! Blocking work, such as reading a dataset, off the async threads.

use super::error::EngineError;

/// The Parquet reader and the template engine recurse before a depth can be refused.
const STACK_BYTES: usize = 64 << 20;

pub async fn blocking<T: Send + 'static, E: Into<EngineError> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, EngineError> {
    let on_a_large_stack = || {
        let runtime = tokio::runtime::Handle::current();
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let _context = runtime.enter();
            work()
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Into::into)
    };
    tokio::task::spawn_blocking(on_a_large_stack).await?
}
