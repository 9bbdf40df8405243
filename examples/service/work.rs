//! The CPU work.

use sha2::{Digest, Sha256};

/// SHA-256 of `body`, then of that digest, `rounds` times in all. `None` if the task is cancelled.
pub fn digest(body: &[u8], rounds: u64) -> Option<String> {
    let mut digest = Sha256::digest(body);
    for round in 1..rounds {
        if round % 1024 == 0 && workyard::current::is_cancelled() {
            return None;
        }
        digest = Sha256::digest(digest);
    }
    Some(hex::encode(digest))
}
