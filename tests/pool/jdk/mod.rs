//! Replays what the JDK's `ThreadPoolExecutor` did. `README.md` gives the format.

mod replay;
mod trace;

use std::{env, fs};

use replay::Replay;

#[test]
fn every_step_agrees_with_the_jdk() {
    let path = env::var("WORKYARD_JDK_TRACES").unwrap_or_else(|_| {
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pool/jdk/traces.txt").into()
    });
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let lines = trace::parse(&text);
    let (mut pools, mut steps) = (0, 0);
    for script in lines.chunk_by(|_, next| next.verb() != "pool") {
        let _watchdog = crate::common::watchdog();
        let mut replay = Replay::new(&script[0]);
        for line in &script[1..] {
            replay.step(line);
            steps += 1;
        }
        pools += 1;
    }
    assert!(steps > 0, "{path} holds no step");
    println!("{pools} pools and {steps} steps agree with the JDK");
}
