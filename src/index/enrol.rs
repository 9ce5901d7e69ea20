//! Reading new subspaces from the caller's arrays.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use super::change::{Enrolment, check_count};
use super::repair::repaired;
use super::subspace::Vectors;
use super::{Change, Gallery, Label};
use crate::array::{Array, accepted, entry, is_sample};
use crate::error::{require, show_shape};
use crate::linalg::Matrix;
use crate::linalg::products::scale;
use crate::runtime::{Job, memory};
use crate::{Error, Result};

/// How samples become subspaces.
#[derive(Clone, Copy)]
pub struct Learning<'a> {
    /// The most singular vectors of a label.
    pub rank: NonZeroUsize,
    /// Whether NaN is missing, and gaps and gross errors are first repaired.
    pub robust: bool,
    /// How many copies each sample counts as. None may be negative.
    pub weights: Option<&'a [f64]>,
}

impl Gallery {
    /// Prepares to add the spans of the bases in `stacks`, which each have the shape `(n, r, *shape)`. Without
    /// `labels`, they get the numbers after the highest so far.
    pub fn prepare_bases(&self, stacks: &[impl Array], labels: Option<Vec<Label>>, job: &Job) -> Result<Change> {
        let (mut ends, mut shape) = (vec![0], self.catalog.shape());
        for (stack, given) in stacks.iter().map(Array::shape).enumerate() {
            require!(
                given.len() >= 3,
                "bases must be (n, r, *shape), or a list of (r, *shape) arrays, but a basis has shape {}. \
                 For a single basis, pass [basis]",
                show_shape(given.get(1..).unwrap_or_default())
            );
            let shape = *shape.get_or_insert(&given[2..]);
            require!(
                is_sample(&given[2..], shape),
                "bases[{stack}] has shape {}, but a basis is (r, *shape) with its vectors as rows, and shape is {}",
                show_shape(&given[1..]),
                accepted(shape)
            );
            ends.push(ends[stack] + given[0]);
        }
        let count = ends[stacks.len()];
        check_count(count)?;
        memory::require_room(count, size_of::<Label>())?;
        let labels = labels.map_or_else(|| if count > 0 { self.catalog.next_labels(count) } else { Ok(vec![]) }, Ok)?;
        require!(labels.len() == count, "there are {} labels for {count} bases", labels.len());
        let Some(shape) = shape.filter(|_| count > 0) else { return Ok(Change::default()) };

        let stack_of = |at: usize| ends.partition_point(|&end| end <= at) - 1;
        let read = |at: usize| {
            let (stack, member) = (&stacks[stack_of(at)], at - ends[stack_of(at)]);
            Ok(vectors(stack, shape, stack.shape()[1], |vector, target| stack.read(&[member, vector], target)))
        };
        let name =
            |at, vector, place| entry(&format!("bases[{at}]"), &[vector], &stacks[stack_of(at)].shape()[2..], place);
        let most_vectors = stacks.iter().map(|stack| stack.shape()[1]).max().unwrap_or(0);
        self.prepare_add(Enrolment { shape, labels, most_vectors, rank: None, read: &read, name: &name }, job)
    }

    /// Prepares to add, for each of `labels` in sorted order, the top singular vectors of its `samples`.
    /// Those have the shape `(N, *shape)`, and one label each.
    pub fn prepare_samples(
        &self,
        samples: &impl Array,
        labels: Vec<Label>,
        learning: Learning,
        job: &Job,
    ) -> Result<Change> {
        let (Learning { rank, robust, weights }, given) = (learning, samples.shape());
        require!(
            given.len() >= 2 || given == [0],
            "X must be (N, *shape), with one sample per row, but it has shape {}",
            show_shape(given)
        );
        check_one_each(given[0], labels.len())?;
        require!(weights.is_none_or(|weights| weights.len() == labels.len()), "there must be a weight for each sample");
        let mut groups: BTreeMap<Label, Vec<usize>> = BTreeMap::new();
        for (at, label) in labels.into_iter().enumerate() {
            groups.entry(label).or_default().push(at);
        }
        let (labels, members): (Vec<Label>, Vec<Vec<usize>>) = groups.into_iter().unzip();
        let Some(most_vectors) = members.iter().map(Vec::len).max() else { return Ok(Change::default()) };
        let shape = self.catalog.shape().unwrap_or(&given[1..]);
        require!(
            is_sample(&given[1..], shape),
            "X has shape {}, but the index takes samples of shape {}",
            show_shape(given),
            accepted(shape)
        );
        let name = |at: usize, vector: usize, place| entry("X", &[members[at][vector]], &given[1..], place);
        let unweighted = |at: usize| {
            let read = vectors(samples, shape, members[at].len(), |j, target| samples.read(&[members[at][j]], target));
            let Some((data, stride)) = robust.then(|| (&read.matrix.data, read.matrix.view().stride())) else {
                return Ok(read);
            };
            if let Some(bad) = data.iter().position(|value| value.is_infinite()) {
                return Err(Error::not_finite(name(at, bad / stride, bad % stride), data[bad]));
            }
            let is_seen = |column: &[f64]| column[..read.matrix.rows].iter().any(|value| !value.is_nan());
            require!(data.chunks(stride).any(is_seen), "every value of label {} is missing", labels[at]);
            repaired(read, rank.get(), job)
        };
        let read = |at: usize| {
            let mut read = unweighted(at)?;
            if let Some(weights) = weights {
                let most = members[at].iter().map(|&sample| weights[sample]).fold(f64::MIN_POSITIVE, f64::max);
                for (j, &sample) in members[at].iter().enumerate() {
                    scale(read.matrix.col_mut(j), (weights[sample] / most).sqrt());
                }
            }
            Ok(read)
        };
        let labels = labels.clone();
        self.prepare_add(
            Enrolment { shape, labels, most_vectors, rank: Some(rank.get()), read: &read, name: &name },
            job,
        )
    }
}

/// Fails unless there are as many labels as samples.
pub(crate) fn check_one_each(samples: usize, labels: usize) -> Result<()> {
    require!(
        samples == labels,
        "y must have one label per sample, but there are {samples} samples and {labels} labels"
    );
    Ok(())
}

fn vectors(array: &impl Array, shape: &[usize], count: usize, read: impl Fn(usize, &mut [f64])) -> Vectors {
    Vectors { matrix: Matrix::from_columns(shape.iter().product(), count, read), epsilon: array.epsilon() }
}
