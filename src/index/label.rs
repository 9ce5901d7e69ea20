//! The name of a subspace.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Result, limits};

/// A gallery's labels are all of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Label {
    /// A number.
    Int(i64),
    /// A name.
    Text(Arc<str>),
}

impl Label {
    /// The number, if it is one.
    pub fn number(&self) -> Option<i64> {
        if let Self::Int(number) = self { Some(*number) } else { None }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Int(number) => write!(out, "{number}"),
            // Quoted, with control characters escaped.
            Self::Text(text) => write!(out, "{text:?}"),
        }
    }
}

/// Checks that `labels` are distinct, and of the same kind as each other and as `existing`.
pub fn check_new(labels: &[Label], existing: Option<&Label>) -> Result<()> {
    let Some(first) = existing.or(labels.first()) else { return Ok(()) };
    let mut seen = HashSet::with_capacity(labels.len());
    for label in labels {
        require!(
            std::mem::discriminant(label) == std::mem::discriminant(first),
            "labels must be all ints or all strings, but there are both {first} and {label}"
        );
        require!(seen.insert(label), "label {label} is a duplicate: labels must be unique");
        if let Label::Text(text) = label {
            let limit = limits::LABEL_BYTES;
            require!(text.len() <= limit, "a label has {} bytes; the limit is {limit}", text.len());
            // NumPy's string arrays would silently drop it.
            require!(!text.ends_with('\0'), "label {label} ends in a null character");
        }
    }
    Ok(())
}
