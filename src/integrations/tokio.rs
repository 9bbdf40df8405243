//! Letting tasks see their submitter's tokio runtime.

use tokio::runtime::Handle;

use crate::builder::Builder;

impl Builder {
    /// Has each task see the tokio runtime of its submitter, as under `spawn_blocking`. It is one
    /// [`context`](Self::context). Needs the `tokio` feature.
    ///
    /// ```
    /// # use workyard::*;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ThreadPoolExecutor::builder().tokio().build()?;
    /// let spawned = pool.submit(|| tokio::spawn(async { 42 }))?.await?;
    /// assert_eq!(spawned.await?, 42);
    /// # Ok(())
    /// # }
    /// ```
    pub fn tokio(self) -> Self {
        self.context(
            || Handle::try_current().ok(),
            |runtime, run| {
                let _entered = runtime.as_ref().map(Handle::enter);
                run();
            },
        )
    }
}
