//! A user's program for `.ci/package --git`. It sends one job through the NATS server at the given URL.

use tokio::sync::mpsc;
use workyard::ThreadPoolExecutor;
use workyard_nats::Queue;
use workyard_nats::async_nats::{self, jetstream};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("usage: one-job URL")?;
    let jetstream = jetstream::new(async_nats::connect(url).await?);
    let queue = Queue::builder(&jetstream, "JOBS").create().await?;
    queue.enqueue("21").await?;

    let pool = ThreadPoolExecutor::builder().queue_capacity(8).build()?;
    let (results, mut received) = mpsc::unbounded_channel();
    let worker = queue
        .worker()
        .build(&pool, move |message| {
            let number: u32 = str::from_utf8(message.payload())?.parse()?;
            Ok(results.send(2 * number)?)
        })
        .await?;
    let mut result = None;
    let first_result = async { result = received.recv().await };
    worker.run_until(first_result).await?;
    assert_eq!(result, Some(42));
    println!("the job ran");
    Ok(())
}
