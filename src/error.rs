//! Every way that a call can fail.

use std::path::PathBuf;

/// A failed call. None of these leaves a partial change behind.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument is wrong. The message names it and the cause.
    #[error("{0}")]
    Invalid(String),
    /// A label, already formatted, that the index does not hold.
    #[error("label {0} is not in the index")]
    UnknownLabel(String),
    /// The `file` is not an index that this release can trust, because of the `problem`.
    #[error("{file}: {problem}")]
    #[allow(missing_docs)]
    BadFile { file: String, problem: String },
    /// The operating system refused an operation on `path`, for the reason `source`.
    #[error("{}: {source}", path.display())]
    #[allow(missing_docs)]
    Io { path: PathBuf, source: std::io::Error },
    /// The numerics found no answer that they can vouch for.
    #[error("{0}")]
    Unproven(String),
    /// The system refused memory.
    #[error("out of memory: work in smaller batches, or allow the process more")]
    OutOfMemory,
    /// The job's observer asked to stop.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// The error for a NaN or an infinity at `entry`.
    pub fn not_finite(entry: String, value: f64) -> Self {
        Self::Invalid(format!("{entry} is {value}; every value must be finite"))
    }
}

/// The crate's result type.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)).into());
        }
    };
}
pub(crate) use require;

/// A shape as Python prints it.
pub fn show_shape(shape: &[usize]) -> String {
    match shape {
        [length] => format!("({length},)"),
        _ => format!("({})", shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
    }
}
