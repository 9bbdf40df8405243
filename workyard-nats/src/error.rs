//! What can go wrong.

/// What a handler fails with. Its text, and that of its sources, becomes a dead letter's reason.
///
/// Wrap an error in a [`Failure`](crate::Failure) to say whether and when to retry.
///
/// # Examples
///
/// ```
/// fn parse(text: &str) -> Result<u32, workyard_nats::HandlerError> {
///     Ok(text.parse()?)
/// }
/// assert!(parse("many").is_err());
/// ```
pub type HandlerError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed, or a worker could not go on.
///
/// # Examples
///
/// ```
/// let error = workyard_nats::Error::NoStream { stream: "JOBS".into() };
/// assert_eq!(error.to_string(), r#"the stream "JOBS" does not exist"#);
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The stream is missing, or was deleted while the worker ran.
    #[error("the stream {stream:?} does not exist")]
    NoStream {
        /// The stream's name.
        stream: String,
    },
    /// The consumer is missing, or was deleted while the worker ran.
    #[error("the stream {stream:?} has no consumer {consumer:?}")]
    NoConsumer {
        /// The stream's name.
        stream: String,
        /// The consumer's name.
        consumer: String,
    },
    /// A setting or an argument cannot work. The text says how to mend it.
    #[error("{0}")]
    Config(String),
    /// JetStream did not answer, or refused a request. A write may still have taken effect.
    #[error(
        "JetStream is not available ({0}): check the URL, and that the server was started with -js"
    )]
    Unavailable(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The broker did not store a message, as when its stream is full.
    #[error("a message for {subject:?} was not stored: {cause}")]
    NotStored {
        /// The subject that it was published to.
        subject: String,
        /// Why not.
        cause: String,
    },
    /// The dead letter has been put back or deleted since it was read.
    #[error("there is no dead letter {number}")]
    NoDeadLetter {
        /// Its [number](crate::DeadLetter::number).
        number: u64,
    },
    /// The client was drained, or has used up its `max_reconnects`.
    #[error("the connection to NATS is closed for good")]
    Closed,
}
