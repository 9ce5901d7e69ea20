//! What a gallery holds, without the data: all that a request is checked against, and all that a client of shards keeps.

use std::collections::HashMap;

use super::{Label, check_new};
use crate::error::require;
use crate::{Error, Result};

/// The shape of a sample, and the label and rank of each subspace in the order they were added.
#[derive(Clone, Default)]
pub struct Catalog {
    pub(crate) shape: Option<Vec<usize>>,
    labels: Vec<Label>,
    ranks: Vec<usize>,
    /// A rising number per subspace, so that a removal need not renumber `serial_of`.
    serials: Vec<u64>,
    serial_of: HashMap<Label, u64>,
    /// Of the labels, if they are numbers.
    highest_number: Option<i64>,
    /// The number of subspaces of each rank.
    rank_counts: Vec<usize>,
}

impl Catalog {
    /// The shape of a sample, once there has been one.
    pub fn shape(&self) -> Option<&[usize]> {
        self.shape.as_deref()
    }

    /// The labels, by position.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The ranks, by position.
    pub fn ranks(&self) -> &[usize] {
        &self.ranks
    }

    /// The highest rank, or 0.
    pub fn max_rank(&self) -> usize {
        self.rank_counts.iter().rposition(|&count| count > 0).unwrap_or(0)
    }

    /// The lowest rank, or 0.
    pub fn min_rank(&self) -> usize {
        self.rank_counts.iter().position(|&count| count > 0).unwrap_or(0)
    }

    pub(super) fn total_rank(&self) -> usize {
        self.rank_counts.iter().enumerate().map(|(rank, count)| rank * count).sum()
    }

    /// Where `label` stands, if it is there.
    pub fn find(&self, label: &Label) -> Option<usize> {
        self.serial_of.get(label).map(|serial| self.serials.partition_point(|other| other < serial))
    }

    /// Where `label` stands, or [`Error::UnknownLabel`].
    pub fn position(&self, label: &Label) -> Result<usize> {
        self.find(label).ok_or_else(|| Error::UnknownLabel(label.to_string()))
    }

    /// The labels for `count` subspaces that were given none: the numbers after the highest so far.
    pub(super) fn next_labels(&self, count: usize) -> Result<Vec<Label>> {
        let numbered = self.labels.is_empty() || self.highest_number.is_some();
        require!(numbered, "labels are needed, because those of the index are strings");
        let next = self.highest_number.map_or(0, |highest| highest.saturating_add(1).max(0));
        Ok((0..count as i64).map(|offset| Label::Int(next.saturating_add(offset))).collect())
    }

    pub(crate) fn push(&mut self, label: Label, rank: usize) {
        let serial = self.serials.last().map_or(0, |last| last + 1);
        self.rank_counts.resize(self.rank_counts.len().max(rank + 1), 0);
        self.rank_counts[rank] += 1;
        self.highest_number = self.highest_number.max(label.number());
        self.serials.push(serial);
        self.serial_of.insert(label.clone(), serial);
        self.labels.push(label);
        self.ranks.push(rank);
    }

    /// Where `old` stands, unless it cannot be called `new`.
    pub(crate) fn check_rename(&self, old: &Label, new: &Label) -> Result<usize> {
        let at = self.position(old)?;
        check_new(std::slice::from_ref(new), Some(old))?;
        require!(old == new || self.find(new).is_none(), "label {new} is taken: remove it first, or choose another");
        Ok(at)
    }

    pub(super) fn rename(&mut self, at: usize, new: Label) {
        self.serial_of.remove(&self.labels[at]);
        self.serial_of.insert(new.clone(), self.serials[at]);
        self.labels[at] = new;
        self.highest_number = self.labels.iter().filter_map(Label::number).max();
    }

    pub(super) fn remove(&mut self, rising: &[usize]) {
        for &at in rising {
            self.rank_counts[self.ranks[at]] -= 1;
            self.serial_of.remove(&self.labels[at]);
        }
        remove_positions(&mut self.labels, rising);
        remove_positions(&mut self.ranks, rising);
        remove_positions(&mut self.serials, rising);
        if self.highest_number.is_some_and(|highest| self.find(&Label::Int(highest)).is_none()) {
            self.highest_number = self.labels.iter().filter_map(Label::number).max();
        }
    }
}

/// `positions`, rising and each once.
pub(crate) fn rising(mut positions: Vec<usize>) -> Vec<usize> {
    positions.sort_unstable();
    positions.dedup();
    positions
}

pub(super) fn remove_positions<T>(items: &mut Vec<T>, rising: &[usize]) {
    let (Some(&first), Some(&last)) = (rising.first(), rising.last()) else { return };
    let (mut places, mut rest) = (first.., rising.iter().copied().peekable());
    items.extract_if(first..=last, |_| places.next().is_some_and(|at| rest.next_if_eq(&at).is_some())).for_each(drop);
}
