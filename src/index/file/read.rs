//! Reading an index, from bytes that may be anything.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::{
    ALIGNMENT, Annex, AnnexSettings, AnnexStack, FORMAT, Notes, PLAIN_VERSION, Remote, Settings, Stack, Stored,
    VERSION, matrix_stack, remote, seal, subspace_stacks,
};
use crate::error::require;
use crate::index::block::Storage;
use crate::index::change::check_sketch_dim;
use crate::index::{Block, Gallery, Label, Ladder, Precision, Sketch, Subspace, label};
use crate::linalg::{Buffer, padded};
use crate::runtime::Job;
use crate::{Error, Result, limits};

/// Bytes read between checks for cancellation.
const PIECE: usize = 8 << 20;
/// Far more than any index's header takes.
const MAX_HEADER: u64 = 1 << 20;
/// How often a file that vanishes while it is being read is opened again.
const STALE_RETRIES: usize = 3;

/// Opens the index at `path`. A mapped one checks each matrix when it is first used; else all are checked now.
/// A file that another host could take away is read part by part, in place of being mapped.
pub fn load(path: &Path, mmap: bool, job: &Job) -> Result<Stored> {
    // On NFS, a file that another host replaces is gone for those who were reading it.
    for _ in 0..STALE_RETRIES {
        match load_once(path, mmap, job) {
            Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::StaleNetworkFileHandle => {}
            outcome => return outcome,
        }
    }
    load_once(path, mmap, job)
}

fn load_once(path: &Path, mmap: bool, job: &Job) -> Result<Stored> {
    let failed = |source: io::Error| Error::Io { path: path.to_owned(), source };
    let name: Arc<str> = path.display().to_string().into();
    // Opening a pipe would wait for ever.
    let kind = fs::metadata(path).map_err(failed)?;
    if kind.is_dir() {
        return Err(failed(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder, not an index file")));
    } else if !kind.is_file() {
        return Err(bad_file(&name, "this is not an l1query index: it is not a regular file"));
    }
    let remote = remote::is_remote(path);
    if remote {
        remote::refresh(path);
    }
    let file = File::open(path).map_err(failed)?;
    // Either way, the header is judged before anything is allocated for what follows it.
    let len = if remote {
        let len = usize::try_from(file.metadata().map_err(failed)?.len()).unwrap_or(usize::MAX);
        let mut head = vec![0; len.min(8 + MAX_HEADER as usize)];
        read_at(&file, &mut head, 0).map_err(failed)?;
        let (start, json) = json_header(&head, &name)?;
        if mmap {
            let before_tables = json["blocks"]["data_offsets"][0].as_u64().unwrap_or(u64::MAX);
            let tables = (start as u64).saturating_add(before_tables).min(len as u64);
            let mut outline = Buffer::try_zeros(len).map_err(failed)?;
            outline[..start].copy_from_slice(&head[..start]);
            read_at(&file, &mut outline[tables as usize..], tables).map_err(failed)?;
            return parse(Storage::Remote(Remote { file, path: path.to_owned(), outline }), &name);
        }
        len
    } else {
        // SAFETY: a mapping is sound while nobody changes the file in place. A save never does: it renames a new
        // file over the old, whose contents live on, since this host keeps them. The docs ask the same of others.
        let map = unsafe { Mmap::map(&file) }.map_err(failed)?;
        if mmap {
            return parse(Storage::Mapped(map), &name);
        }
        header(&map, &name)?;
        map.len()
    };
    let mut contents = Buffer::try_zeros(len).map_err(failed)?;
    job.expect(contents.len());
    job.map_parts(contents.chunks_mut(PIECE), PIECE / 8, |at, piece| {
        read_at(&file, piece, (at * PIECE) as u64).map(|()| job.advance(piece.len())).map_err(failed)
    })?;
    verified(parse(Storage::Memory(contents), &name)?, job)
}

#[cfg(unix)]
pub(super) fn read_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, target, offset)
}

/// A short read leaves zeros, which the checksums then catch.
#[cfg(windows)]
pub(super) fn read_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::windows::fs::FileExt::seek_read(file, target, offset).map(drop)
}

/// Reads and checks the index in `bytes`. Errors call it `name`.
pub fn from_bytes(bytes: &[u8], name: &str, job: &Job) -> Result<Stored> {
    let mut contents = Buffer::zeros(bytes.len());
    for (target, piece) in contents.chunks_mut(PIECE).zip(bytes.chunks(PIECE)) {
        job.check()?;
        target.copy_from_slice(piece);
    }
    verified(parse(Storage::Memory(contents), &name.into())?, job)
}

fn verified(stored: Stored, job: &Job) -> Result<Stored> {
    let Stored { gallery, annex, .. } = &stored;
    let matrix = gallery.sketch().map(|sketch| &sketch.matrix);
    let annexed = annex.iter().flat_map(|annex| &annex.stacks).flat_map(|stack| &stack.blocks);
    let blocks: Vec<_> =
        gallery.subspaces.iter().flat_map(|subspace| subspace.blocks()).chain(matrix).chain(annexed).collect();
    job.map(blocks.len(), gallery.bytes() / 8 / blocks.len().max(1), |at| blocks[at].bytes().map(drop))?;
    Ok(stored)
}

fn bad_file(name: &str, problem: impl Into<String>) -> Error {
    Error::BadFile { file: name.to_owned(), problem: problem.into() }
}

fn damaged(name: &str, how: &str) -> Error {
    bad_file(name, format!("the index is damaged: {how}"))
}

fn truncated(name: &str, len: usize) -> Error {
    bad_file(name, format!("the index is truncated or damaged: it has {len} bytes, which is not what its header says"))
}

/// Where the data starts, and the header, if it is of this format and version. It needs only the file's beginning.
fn json_header(bytes: &[u8], name: &str) -> Result<(usize, serde_json::Value)> {
    let claimed = bytes.first_chunk().map_or(u64::MAX, |length| u64::from_le_bytes(*length));
    let opening = &bytes[..bytes.len().min(512)];
    // Our headers begin with the metadata, so a damaged one can still be told from another kind of file.
    let ours =
        ["l1query", "learned_from"].iter().any(|mark| opening.windows(mark.len()).any(|at| at == mark.as_bytes()));
    if !ours
        || opening.get(9..21).is_none_or(|key| key.iter().zip(b"\"__metadata_").filter(|(a, b)| a == b).count() < 8)
    {
        let problem = if bytes.len() < 64 {
            "the file is too short: it is truncated, or not an l1query index"
        } else {
            "this is not an l1query index"
        };
        return Err(bad_file(name, problem));
    }
    if claimed > MAX_HEADER {
        return Err(damaged(name, "its header has an impossible length"));
    }
    let start = 8 + claimed as usize;
    let json = bytes.get(8..start).ok_or_else(|| truncated(name, bytes.len()))?;
    let json: serde_json::Value = serde_json::from_slice(json).map_err(|_| damaged(name, "its header is not JSON"))?;
    // A later version may seal its files in another way, so its number is all that can be read.
    let version = json["__metadata__"]["version"].as_str().and_then(|version| version.parse::<u64>().ok());
    if let Some(version) = version.filter(|&version| version > VERSION) {
        let problem = format!(
            "the index has format version {version}, newer than the {VERSION} that this release reads: upgrade l1query"
        );
        return Err(bad_file(name, problem));
    }
    if json["__metadata__"]["format"] != FORMAT || version < Some(PLAIN_VERSION) {
        return Err(damaged(name, "its header does not give the format and version"));
    }
    Ok((start, json))
}

/// Where the data starts, and what the header says, once the seal has vouched for it.
fn header(bytes: &[u8], name: &str) -> Result<(usize, Metadata)> {
    let (start, _) = json_header(bytes, name)?;
    let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(|error| match error {
        SafeTensorError::MetadataIncompleteBuffer => truncated(name, bytes.len()),
        error => damaged(name, &format!("its header is invalid ({error})")),
    })?;
    let tables = metadata.info("blocks").and_then(|first| bytes.get(start + first.data_offsets.0..));
    match tables.and_then(<[u8]>::split_last_chunk) {
        Some((tables, stored)) if seal(&bytes[..start], tables) == *stored => Ok((start, metadata)),
        _ => Err(damaged(name, "its header or tables fail their checksum")),
    }
}

fn parse(storage: Storage, name: &Arc<str>) -> Result<Stored> {
    let storage = Arc::new(storage);
    let (start, metadata) = header(storage.bytes(), name)?;
    let contents = Contents { storage: &storage, name, start, metadata };
    contents.stored().map_err(|error| bad_file(name, format!("the index is damaged: {error}")))
}

/// A file with a sound header. Its parts may still contradict each other.
struct Contents<'a> {
    storage: &'a Arc<Storage>,
    name: &'a Arc<str>,
    start: usize,
    metadata: Metadata,
}

impl Contents<'_> {
    fn stored(&self) -> Result<Stored> {
        let entries: &HashMap<_, _> = self.metadata.metadata().as_ref().expect("the version was in it");
        let settings: Settings = serde_json::from_str(entries.get("settings").map_or("", String::as_str))
            .map_err(|error| Error::Invalid(format!("its settings are invalid ({error})")))?;
        let mut gallery = Gallery::new(if settings.float32 { Precision::Single } else { Precision::Double });
        let threshold = settings.threshold.as_ref().map(|text| text.parse().unwrap_or(f64::NAN));
        require!(threshold.is_none_or(|threshold| threshold >= 1.0), "its threshold is invalid");
        let notes = Notes { threshold, scaled: settings.scaled };
        let labels = self.labels(settings.text_labels)?;
        if settings.shape.is_empty() {
            require!(
                labels.is_empty() && settings.sketch.is_none() && settings.annex.is_none(),
                "it has contents but no shape"
            );
            return Ok(Stored { gallery, notes, annex: None });
        }
        let ladder = self.ladder(&settings)?;

        let stacks = subspace_stacks(&ladder, gallery.precision, settings.sketch);
        let table: Vec<[u32; 2]> = self.table("blocks", Dtype::U32)?;
        let (count, mut table) = (labels.len(), &table[..]);
        let annex = settings.annex.map(|stacks| self.annex(stacks, &mut table)).transpose()?;
        require!(
            table.len() == stacks.len() * count + usize::from(settings.sketch.is_some()),
            "its block table has the wrong length"
        );
        if let Some(sketch) = settings.sketch {
            let rows = sketch.dim.saturating_mul(sketch.trials);
            require!(
                (1..=limits::SKETCH_ROWS).contains(&rows) && sketch.candidates > 0,
                "its sketch settings are invalid"
            );
            let matrix = self.blocks(&matrix_stack(&ladder), &table[table.len() - 1..])?.remove(0);
            require!(matrix.cols() == rows, "its sketch matrix has the wrong size");
            gallery.sketch = Some(Sketch { settings: sketch, matrix });
        }
        let mut columns = Vec::new();
        for (at, stack) in stacks.iter().enumerate() {
            columns.push(self.blocks(stack, &table[at * count..][..count])?.into_iter());
        }
        for label in labels {
            let mut blocks = columns.iter_mut().map(|column| column.next().expect("one per label"));
            let basis = blocks.next().expect("the first stack");
            let rank = basis.cols();
            let levels: Vec<_> =
                blocks.by_ref().take(ladder.top()).map(|block| (block.cols() > 0).then_some(block)).collect();
            let projected = blocks.next();
            require!(rank < ladder.rows(0) && rank <= limits::RANK, "subspace {label} has rank {rank}");
            require!(
                levels.iter().flatten().all(|level| level.cols() == rank),
                "the levels of {label} have another rank"
            );
            if let (Some(projected), Some(sketch)) = (&projected, settings.sketch) {
                check_sketch_dim(sketch.dim, rank)?;
                require!(projected.cols() == rank * sketch.trials, "the sketch of {label} has another rank");
            }
            gallery.push(label, Arc::new(Subspace::new(basis, levels, projected)));
        }
        gallery.set_ladder(Arc::new(ladder));
        Ok(Stored { gallery, notes, annex })
    }

    /// Its blocks are taken off the end of the block `table`.
    fn annex(&self, settings: Vec<AnnexSettings>, table: &mut &[[u32; 2]]) -> Result<Annex> {
        let mut stacks = Vec::new();
        for settings in settings.into_iter().rev() {
            require!(settings.blocks <= table.len() && settings.rows <= limits::DIMENSION, "its annex is too large");
            let (before, own) = table.split_at(table.len() - settings.blocks);
            let blocks = self.blocks(&settings.stack(), own)?;
            stacks.insert(0, AnnexStack { name: settings.name, rows: settings.rows, blocks });
            *table = before;
        }
        Ok(Annex { stacks, table: self.table("annex", Dtype::U8)? })
    }

    fn ladder(&self, settings: &Settings) -> Result<Ladder> {
        let dimension = Ladder::dimension_of(&settings.shape)?;
        // The ladder takes memory in proportion to the shape, so the data has to bear the shape out first.
        let width = self.metadata.info("basis").and_then(|basis| basis.shape.get(1));
        require!(width == Some(&padded(dimension)), "its bases do not have its shape");
        let order: Vec<u32> = self.table("order", Dtype::U32)?;
        if !order.is_empty() {
            require!(order.len() == dimension, "its order of coordinates has the wrong length");
            let mut seen = vec![false; dimension];
            let first_use = |&at: &u32| seen.get_mut(at as usize).is_some_and(|seen| !std::mem::replace(seen, true));
            require!(order.iter().all(first_use), "its order of coordinates is not a permutation");
        }
        Ok(Ladder::new(&settings.shape, &order, settings.learned_from))
    }

    fn labels(&self, text_labels: bool) -> Result<Vec<Label>> {
        let numbers: Vec<i64> = self.table("labels", Dtype::I64)?;
        require!(numbers.len() <= limits::SUBSPACES, "it has too many labels");
        let text: Vec<u8> = self.table("labels.text", Dtype::U8)?;
        let mut rest = &text[..];
        let mut next_text = |length: i64| {
            let bytes = rest.split_off(..usize::try_from(length).ok()?)?;
            Some(Label::Text(str::from_utf8(bytes).ok()?.into()))
        };
        let labels: Option<Vec<_>> = numbers
            .into_iter()
            .map(|number| if text_labels { next_text(number) } else { Some(Label::Int(number)) })
            .collect();
        let labels = labels.ok_or_else(|| Error::Invalid("its labels are not text".into()))?;
        label::check_new(&labels, None)?;
        Ok(labels)
    }

    /// The place of a tensor in the file.
    fn range(&self, name: &str, dtype: Dtype) -> Result<std::ops::Range<usize>> {
        let info = self.metadata.info(name).filter(|info| info.dtype == dtype);
        let (from, to) = info.ok_or_else(|| Error::Invalid(format!("it has no {dtype} tensor {name:?}")))?.data_offsets;
        Ok(self.start + from..self.start + to)
    }

    fn table<T: bytemuck::Pod>(&self, name: &str, dtype: Dtype) -> Result<Vec<T>> {
        let bytes = &self.storage.bytes()[self.range(name, dtype)?];
        Ok(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
    }

    /// The matrices of a stack, from each one's number of vectors and checksum.
    fn blocks(&self, stack: &Stack, entries: &[[u32; 2]]) -> Result<Vec<Arc<Block>>> {
        let range = self.range(&stack.name, stack.dtype())?;
        let vectors: usize = entries.iter().map(|entry| entry[0] as usize).sum();
        let expected = vectors.checked_mul(padded(stack.rows) * stack.precision.size());
        require!(
            range.start.is_multiple_of(ALIGNMENT) && expected == Some(range.len()),
            "tensor {:?} has the wrong size or place",
            stack.name
        );
        let mut offset = range.start;
        let block = |&[cols, checksum]: &[u32; 2]| {
            let block = Block::in_file(
                (self.storage, self.name),
                offset,
                (stack.rows, cols as usize),
                stack.precision,
                checksum,
            );
            offset += block.len();
            Arc::new(block)
        };
        Ok(entries.iter().map(block).collect())
    }
}
