//! Changing a gallery in two steps: the slow one, which can fail, only reads it; the quick one cannot fail.

use std::sync::Arc;

use super::catalog::{remove_positions, rising};
use super::grouping::{ENOUGH_SUBSPACES, learn_order};
use super::subspace::Vectors;
use super::{Block, DEFAULT_CANDIDATES, Gallery, Label, Ladder, Sketch, SketchSettings, Subspace, label};
use crate::error::{require, show_shape};
use crate::linalg::padded;
use crate::runtime::{Job, memory};
use crate::{Result, cauchy, limits};

/// New subspaces, still as the caller holds them.
pub struct Enrolment<'a> {
    /// The shape of one vector.
    pub shape: &'a [usize],
    pub labels: Vec<Label>,
    /// The most vectors that any of them is given by.
    pub most_vectors: usize,
    /// Keep this many singular vectors, or with `None` the whole span.
    pub rank: Option<usize>,
    /// Reads the vectors of the subspace at a position in `labels`.
    pub read: &'a (dyn Fn(usize) -> Result<Vectors> + Sync),
    /// Spells a subspace, a vector and a coordinate as the caller would index them.
    pub name: &'a (dyn Fn(usize, usize, usize) -> String + Sync),
}

/// A change that is ready to apply to the gallery that it was prepared on.
#[derive(Clone, Default)]
pub struct Change {
    ladder: Option<Arc<Ladder>>,
    sketch: Option<Sketch>,
    /// New versions of all the present subspaces.
    rebuilt: Option<Vec<Arc<Subspace>>>,
    /// Rising positions.
    removed: Vec<usize>,
    renamed: Option<(usize, Label)>,
    stranded_bytes: Option<usize>,
    added: Vec<(Label, Arc<Subspace>)>,
}

impl Gallery {
    pub(super) fn prepare_add(&self, enrolment: Enrolment, job: &Job) -> Result<Change> {
        let Enrolment { shape, labels, most_vectors, rank, read, name } = enrolment;
        let dimension = Ladder::dimension_of(shape)?;
        let count = self.subspaces.len() + labels.len();
        check_count(count)?;
        // The lists of labels and subspaces as they grow, and a new ladder with the features that it is learned from.
        memory::require_room(labels.len() + if count > self.subspaces.capacity() { 2 * count } else { 0 }, 256)?;
        memory::require_room(if self.subspaces.len() < ENOUGH_SUBSPACES { dimension } else { 0 }, 160)?;
        require!(
            most_vectors.min(dimension) <= limits::SAMPLES,
            "a subspace is given {most_vectors} vectors; the limit is {}",
            limits::SAMPLES
        );
        require!(rank.is_none_or(|rank| rank <= limits::RANK), "rank is above the limit of {}", limits::RANK);
        label::check_new(&labels, self.catalog.labels().first())?;
        for label in &labels {
            require!(self.catalog.find(label).is_none(), "label {label} is a duplicate: the index already has it");
        }
        if let Some(Sketch { settings, .. }) = &self.sketch {
            let ranks = self.catalog.total_rank() + labels.len();
            check_sketch_size(settings.dim, settings.trials, dimension, ranks)?;
        }

        let span = |at: usize| {
            let vectors = read(at)?;
            let given = [&[vectors.matrix.cols], shape].concat();
            let subspace = Subspace::span(vectors, rank, self.precision, |vector, place| name(at, vector, place), job)?;
            let (label, found) = (&labels[at], subspace.rank());
            require!(
                found < dimension,
                "subspace {label} has rank {found} and fills the whole space, so it would match every query. Its vectors \
                 have shape {}, read as (vectors, *shape) with shape {}: they must be rows, and {}",
                show_shape(&given),
                show_shape(shape),
                if rank.is_some() { "rank must be lower" } else { "span less" }
            );
            self.sketch.as_ref().map_or(Ok(()), |sketch| check_sketch_dim(sketch.settings.dim, found))?;
            Ok(subspace)
        };
        let cost = 100 * dimension;
        let mut change = Change::default();
        let mut spans: Vec<Option<Subspace>> = vec![None; labels.len()];
        job.expect(labels.len());

        // Groups are learned again each time the gallery doubles, until there is enough to learn from.
        let learned_from = self.ladder().filter(|_| !self.subspaces.is_empty()).map_or(0, |ladder| ladder.learned_from);
        if Ladder::is_image(shape) {
            change.ladder = self.ladder.is_none().then(|| Arc::new(Ladder::new(shape, &[], 0)));
        } else if learned_from < ENOUGH_SUBSPACES && count >= (2 * learned_from).min(ENOUGH_SUBSPACES) {
            let picks = labels.len().min(ENOUGH_SUBSPACES);
            let picked = |pick: usize| pick * labels.len() / picks;
            for (pick, subspace) in job.map(picks, cost, |pick| span(picked(pick)))?.into_iter().enumerate() {
                spans[picked(pick)] = Some(subspace);
            }
            let examples: Vec<&Subspace> =
                self.subspaces.iter().map(Arc::as_ref).chain(spans.iter().flatten()).collect();
            let ladder = Ladder::new(shape, &learn_order(&examples, dimension, job)?, count);
            change.rebuilt = Some(self.rebuild(cost, job, |subspace| subspace.clone().with_levels(&ladder, job))?);
            change.ladder = Some(Arc::new(ladder));
        }

        let ladder = change.ladder.as_deref().or(self.ladder()).expect("chosen above if there was none");
        let added = job.map(labels.len(), cost, |at| {
            let mut subspace = spans[at].clone().map_or_else(|| span(at), Ok)?.with_levels(ladder, job)?;
            if let Some(sketch) = &self.sketch {
                subspace = subspace.with_sketch(sketch, job)?;
            }
            job.advance(1);
            Ok(Arc::new(subspace))
        })?;
        change.added = labels.into_iter().zip(added).collect();
        Ok(change)
    }

    /// Prepares to remove subspaces.
    pub fn prepare_remove(&self, labels: &[Label], job: &Job) -> Result<Change> {
        let removed = rising(labels.iter().map(|label| self.catalog.position(label)).collect::<Result<_>>()?);
        let (mut stranded, mut file_bytes) = (self.stranded_bytes, usize::MAX);
        for block in removed.iter().flat_map(|&at| self.subspaces[at].blocks()) {
            if let Some(bytes) = block.loaded_file_bytes() {
                (stranded, file_bytes) = (stranded + block.len(), bytes);
            }
        }
        if stranded <= file_bytes / 2 {
            return Ok(Change { removed, stranded_bytes: Some(stranded), ..Change::default() });
        }
        // Most of a loaded file is now waste. Copy the rest out, so that its memory is freed.
        let rebuilt = job.map(self.subspaces.len(), 1 << 16, |at| match removed.binary_search(&at) {
            Ok(_) => Ok(self.subspaces[at].clone()),
            Err(_) => self.subspaces[at].detached().map(Arc::new),
        })?;
        let mut sketch = self.sketch.clone();
        if let Some(sketch) = &mut sketch {
            sketch.matrix = sketch.matrix.detached()?;
        }
        Ok(Change { removed, sketch, rebuilt: Some(rebuilt), stranded_bytes: Some(0), ..Change::default() })
    }

    /// Prepares to give a subspace another label.
    pub fn prepare_rename(&self, old: &Label, new: Label) -> Result<Change> {
        Ok(Change { renamed: Some((self.catalog.check_rename(old, &new)?, new)), ..Change::default() })
    }

    /// Prepares to project every subspace by a new Cauchy matrix: `trials` times `dim` rows, drawn from `seed`. A search
    /// that names no number of `candidates` will use this one, or 5.
    pub fn prepare_sketch(
        &self,
        dim: usize,
        trials: usize,
        seed: u64,
        candidates: Option<usize>,
        job: &Job,
    ) -> Result<Change> {
        let dimension = self.ladder().map(|ladder| ladder.rows(0)).unwrap_or(0);
        require!(dimension > 0, "the index has no shape yet: add a subspace before building a sketch");
        require!(dim.min(trials).min(candidates.unwrap_or(1)) > 0, "dim, trials and candidates must be at least 1");
        check_sketch_size(dim, trials, dimension, self.catalog.total_rank())?;
        check_sketch_dim(dim, self.catalog.max_rank())?;
        job.expect(self.subspaces.len());
        let matrix = Arc::new(Block::new(cauchy::sample(dimension, dim * trials, seed, job)?));
        let settings = SketchSettings { dim, trials, seed, candidates: candidates.unwrap_or(DEFAULT_CANDIDATES) };
        let sketch = Sketch { settings, matrix };
        let rebuilt = self.rebuild(dim * trials * dimension, job, |subspace| {
            subspace.clone().with_sketch(&sketch, job).inspect(|_| job.advance(1))
        })?;
        Ok(Change { sketch: Some(sketch), rebuilt: Some(rebuilt), ..Change::default() })
    }

    /// Applies a change that was prepared on this gallery as it now is.
    pub fn apply(&mut self, change: Change) {
        change.ladder.into_iter().for_each(|ladder| self.set_ladder(ladder));
        self.sketch = change.sketch.or(self.sketch.take());
        self.stranded_bytes = change.stranded_bytes.unwrap_or(self.stranded_bytes);
        if let Some((at, label)) = change.renamed {
            Arc::make_mut(&mut self.catalog).rename(at, label);
        }
        if let Some(rebuilt) = change.rebuilt {
            self.subspaces = rebuilt;
        }
        Arc::make_mut(&mut self.catalog).remove(&change.removed);
        remove_positions(&mut self.subspaces, &change.removed);
        for (label, subspace) in change.added {
            self.push(label, subspace);
        }
    }

    fn rebuild(
        &self,
        cost: usize,
        job: &Job,
        make: impl Fn(&Subspace) -> Result<Subspace> + Sync,
    ) -> Result<Vec<Arc<Subspace>>> {
        job.map(self.subspaces.len(), cost, |at| make(&self.subspaces[at]).map(Arc::new))
    }
}

/// Fails if one gallery cannot hold `count` subspaces.
pub fn check_count(count: usize) -> Result<()> {
    require!(count <= limits::SUBSPACES, "{count} subspaces are too many; the limit is {}", limits::SUBSPACES);
    Ok(())
}

pub(super) fn check_sketch_dim(dim: usize, rank: usize) -> Result<()> {
    require!(
        dim > rank,
        "the sketch's dim ({dim}) must be above every rank, but a subspace has rank {rank}: its projected distances \
         would all be 0. Build the sketch with a larger dim"
    );
    Ok(())
}

fn check_sketch_size(dim: usize, trials: usize, dimension: usize, total_rank: usize) -> Result<()> {
    let rows = dim.saturating_mul(trials);
    require!(
        rows <= limits::SKETCH_ROWS,
        "the sketch is too large: the limit on dim × trials is {}",
        limits::SKETCH_ROWS
    );
    let bytes = 4 * rows * padded(dimension) + 8 * trials * padded(dim) * total_rank;
    require!(
        bytes <= limits::SKETCH_BYTES,
        "a sketch with dim={dim} and trials={trials} would take {} GiB of memory; the limit is {} GiB",
        bytes.div_ceil(1 << 30),
        limits::SKETCH_BYTES >> 30
    );
    Ok(())
}
