//! What a question is asked about: a batch of queries, and a scope of subspaces.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Query;
use crate::array::{Array, accepted, entry, is_sample};
use crate::error::{require, show_shape};
use crate::index::{Catalog, Label, Ladder, rising};
use crate::linalg::{Buffer, Matrix};
use crate::runtime::memory;
use crate::{Error, Result};

/// How the shapes of some queries and their masks fit a gallery's.
#[derive(Clone, Copy)]
pub struct Layout {
    /// What errors call the queries.
    pub name: &'static str,
    /// The length of their leading axis, or `None` for one query without one.
    pub length: Option<usize>,
    /// Whether each query has a mask of its own.
    pub mask_each: bool,
    /// Whether the gallery takes them for images, and not flat vectors.
    pub are_images: bool,
}

impl Layout {
    /// Fails unless the queries and the mask are each a sample of `shape`, or a batch of the same length.
    pub fn new(name: &'static str, queries: &[usize], mask: Option<&[usize]>, shape: Option<&[usize]>) -> Result<Self> {
        let length = batch_length(queries, name, shape)?;
        let masks = mask.map(|mask| batch_length(mask, "mask", shape)).transpose()?.flatten();
        require!(
            masks.is_none() || masks == length,
            "mask has shape {} and {name} has shape {}: give one mask, or one for each query",
            show_shape(mask.unwrap_or_default()),
            show_shape(queries)
        );
        Ok(Self { name, length, mask_each: masks.is_some(), are_images: shape.is_some_and(Ladder::is_image) })
    }

    /// The number of queries.
    pub fn count(&self) -> usize {
        self.length.unwrap_or(1)
    }

    pub(super) fn require_single(&self) -> Result<()> {
        require!(self.length.is_none(), "{} must be one sample, but it is a batch of {}", self.name, self.count());
        Ok(())
    }
}

/// The length of the batch `name` that has the shape `given`, or `None` if that is one sample of `shape`.
pub fn batch_length(given: &[usize], name: &str, shape: Option<&[usize]>) -> Result<Option<usize>> {
    let Some(shape) = shape else {
        // A gallery that never had a subspace accepts anything.
        return Ok(given.first().copied().filter(|&count| given.len() > 1 || count == 0));
    };
    if is_sample(given, shape) {
        return Ok(None);
    }
    require!(
        given == [0] || given.split_first().is_some_and(|(_, rest)| is_sample(rest, shape)),
        "{name} has shape {}, but the index takes {}, or a batch of those along a leading axis",
        show_shape(given),
        accepted(shape)
    );
    Ok(Some(given[0]))
}

/// Queries still as the caller holds them. Each is converted only when its turn comes.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// One sample, or several along a leading axis.
    pub queries: &'a dyn Array,
    /// Not zero where a coordinate counts: one for all the queries, or one each.
    pub mask: Option<&'a dyn Array>,
    /// Where the batch starts in the caller's, if it is a part of that.
    pub first: usize,
}

impl<'a> Batch<'a> {
    /// Queries without a mask.
    pub fn new(queries: &'a dyn Array) -> Self {
        Self { queries, mask: None, first: 0 }
    }

    /// How it fits the gallery of `catalog`.
    pub fn layout(&self, name: &'static str, catalog: &Catalog) -> Result<Layout> {
        Layout::new(name, self.queries.shape(), self.mask.map(Array::shape), catalog.shape())
    }

    /// Query `at`, for subspaces of up to `rank`.
    pub(super) fn query<'l>(&self, layout: Layout, at: usize, ladder: &'l Ladder, rank: usize) -> Result<Query<'l>> {
        let (dimension, axes) = (ladder.rows(0), usize::from(layout.length.is_some()));
        let name = |place| entry(layout.name, &[self.first + at][..axes], &self.queries.shape()[axes..], place);
        // For its masks and groups.
        memory::require_room(dimension, 16)?;
        let values = Matrix::from_columns(dimension, 1, |_, target| self.queries.read(&[at][..axes], target));
        let kept = self.mask.map(|mask| {
            let mut kept = Buffer::scratch(dimension);
            mask.read(&[at][..usize::from(layout.mask_each)], &mut kept);
            kept.iter().map(|&value| value != 0.0).collect()
        });
        let query =
            Query::new(ladder, 0, values, kept).map_err(|(place, value)| Error::not_finite(name(place), value))?;
        require!(
            (query.norm / query.scale).is_finite(),
            "the query that starts at {} is too large: its distances would overflow. Scale it down",
            name(0)
        );
        let kept = query.mask.as_ref().map_or(usize::MAX, |mask| mask.rows.len());
        require!(
            kept > rank,
            "mask keeps too few coordinates{}: with {kept}, a subspace of rank {rank} fits anything. It needs more than {rank}",
            if self.first + layout.count() > 1 { format!(" of query {}", self.first + at) } else { String::new() },
        );
        Ok(query)
    }
}

/// The subspaces that queries are put to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scope {
    /// Rising positions, or `None` for all.
    listed: Option<Vec<usize>>,
    count: usize,
    /// For each label as the caller listed it, its place in `listed`.
    #[serde(skip)]
    order: Option<Vec<usize>>,
    /// For each query, a position in the whole gallery that it skips. Empty if none does.
    left_out: Vec<usize>,
    /// Where the shard starts in the whole gallery, if this is a shard's part of a scope.
    pub(super) offset: usize,
    /// The highest rank, in any shard.
    pub rank: usize,
}

impl Scope {
    /// The subspaces that have the labels `among`, or all of them.
    pub fn new(catalog: &Catalog, among: Option<&[Label]>) -> Result<Self> {
        let (count, rank) = (catalog.labels().len(), catalog.max_rank());
        let all = Self { listed: None, count, order: None, left_out: Vec::new(), offset: 0, rank };
        let Some(labels) = among else { return Ok(all) };
        let given = labels.iter().map(|label| catalog.position(label)).collect::<Result<Vec<_>>>()?;
        let listed = rising(given.clone());
        let order = given.iter().map(|at| listed.partition_point(|other| other < at)).collect();
        let rank = listed.iter().map(|&at| catalog.ranks()[at]).max().unwrap_or(0);
        Ok(Self { count: listed.len(), listed: Some(listed), order: Some(order), rank, ..all })
    }

    /// All the subspaces but, for each query, the one that has its label.
    pub fn without_own(catalog: &Catalog, labels: &[Label]) -> Result<Self> {
        let position = |label| catalog.find(label).ok_or_else(|| Error::UnknownLabel(format!("{label} of y")));
        Ok(Self { left_out: labels.iter().map(position).collect::<Result<_>>()?, ..Self::new(catalog, None)? })
    }

    /// The part that lies in the shard with these positions.
    pub(super) fn part(&self, shard: Range<usize>) -> Self {
        let inside = |listed: &Vec<usize>| {
            let [from, to] = [shard.start, shard.end].map(|end| listed.partition_point(|&at| at < end));
            listed[from..to].iter().map(|at| at - shard.start).collect::<Vec<_>>()
        };
        let (listed, left_out) = (self.listed.as_ref().map(inside), self.left_out.clone());
        let count = listed.as_ref().map_or(shard.len(), Vec::len);
        Self { listed, count, order: None, left_out, offset: shard.start, rank: self.rank }
    }

    /// The number of subspaces that each query is put to.
    pub fn count(&self) -> usize {
        self.count.saturating_sub(usize::from(!self.left_out.is_empty()))
    }

    /// The positions that it has, rising, with any that a query skips.
    pub(crate) fn positions(&self) -> Vec<usize> {
        self.listed.clone().unwrap_or_else(|| (0..self.count).collect())
    }

    /// The number of values in a row that has one for each label, as the caller listed them.
    pub fn width(&self) -> usize {
        self.order.as_ref().map_or(self.count, Vec::len)
    }

    /// What an error calls the list that the subspaces come from.
    pub(crate) fn holder(&self) -> &'static str {
        if self.listed.is_some() { "among" } else { "the index" }
    }

    /// The number of queries that have a label left out.
    pub(crate) fn left_out(&self) -> usize {
        self.left_out.len()
    }

    /// Rows that have a value for each position, in the caller's order.
    pub(super) fn in_order(&self, rows: Vec<f64>) -> Vec<f64> {
        let Some(order) = self.order.as_ref().filter(|_| self.count > 0) else { return rows };
        rows.chunks(self.count).flat_map(|row| order.iter().map(|&place| row[place])).collect()
    }

    /// The subspaces for the query at `number` in the caller's batch, or those that all queries share.
    pub(super) fn among(&self, number: Option<usize>) -> Among<'_> {
        let left_out = number.and_then(|number| self.left_out.get(number)?.checked_sub(self.offset));
        let skipped = left_out.filter(|&at| at < self.count);
        Among { listed: self.listed.as_deref(), len: self.count - usize::from(skipped.is_some()), skipped }
    }
}

/// Rising positions in one gallery, which are not written out unless the caller listed them.
#[derive(Clone, Copy)]
pub struct Among<'a> {
    listed: Option<&'a [usize]>,
    pub len: usize,
    skipped: Option<usize>,
}

impl<'a> Among<'a> {
    pub fn listed(positions: &'a [usize]) -> Self {
        Self { listed: Some(positions), len: positions.len(), skipped: None }
    }

    #[inline]
    pub fn get(&self, place: usize) -> usize {
        self.listed.map_or(place + usize::from(self.skipped.is_some_and(|at| at <= place)), |listed| listed[place])
    }
}
