//! Writing an index.

use std::sync::Arc;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::{
    ALIGNMENT, Annex, AnnexSettings, AnnexStack, FORMAT, Notes, PLAIN_VERSION, Settings, Stack, VERSION, matrix_stack,
    seal, subspace_stacks,
};
use crate::Result;
use crate::index::{Block, Gallery, Label, Precision};
use crate::linalg::padded;
use crate::runtime::Job;

/// Bytes written between checks for cancellation.
const PIECE: usize = 4 << 20;

/// A gallery laid out as a file. The matrices go straight from where they lie to the output.
pub struct Writer<'a> {
    header: Vec<u8>,
    /// Stack by stack. `None` where a subspace has no matrix in that stack.
    blocks: Vec<Option<&'a Arc<Block>>>,
    /// The tables that follow `blocks`.
    other_tables: Vec<u8>,
    len: usize,
}

impl<'a> Writer<'a> {
    /// Lays out `gallery`, with its `notes` and any `annex`.
    pub fn new(gallery: &'a Gallery, notes: Notes, annex: Option<&'a Annex>) -> Self {
        let sketch = gallery.sketch().map(|sketch| sketch.settings);
        let (mut tensors, mut end) = (Vec::new(), 0);
        let mut declare = |name: &str, dtype: Dtype, shape: Vec<usize>| {
            let start = end;
            end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
            tensors.push((name.to_owned(), TensorInfo { dtype, shape, data_offsets: (start, end) }));
        };
        let mut blocks = Vec::new();
        let mut add_stack = |stack: &Stack, members: Vec<Option<&'a Arc<Block>>>| {
            let vectors = members.iter().flatten().map(|block| block.cols()).sum();
            declare(&stack.name, stack.dtype(), vec![vectors, padded(stack.rows)]);
            blocks.extend(members);
        };
        if let Some(ladder) = gallery.ladder() {
            for (at, stack) in subspace_stacks(ladder, gallery.precision, sketch).iter().enumerate() {
                let members = gallery.subspaces.iter().map(|subspace| match at {
                    0 => Some(&subspace.basis),
                    level if level <= ladder.top() => subspace.levels[level - 1].as_ref(),
                    _ => subspace.projected.as_ref(),
                });
                add_stack(stack, members.collect());
            }
            if let Some(sketch) = gallery.sketch() {
                add_stack(&matrix_stack(ladder), vec![Some(&sketch.matrix)]);
            }
        }
        let mut add_to_annex = |AnnexStack { name, rows, blocks }: &'a AnnexStack| {
            let settings = AnnexSettings { name: name.clone(), rows: *rows, blocks: blocks.len() };
            add_stack(&settings.stack(), blocks.iter().map(Some).collect());
            settings
        };
        let annex_settings = annex.map(|annex| annex.stacks.iter().map(&mut add_to_annex).collect());

        let (mut numbers, mut text) = (Vec::new(), Vec::new());
        for label in gallery.catalog.labels() {
            numbers.push(match label {
                Label::Int(number) => *number,
                Label::Text(label) => {
                    text.extend(label.as_bytes());
                    label.len() as i64
                }
            });
        }
        let order = gallery.ladder().map(|ladder| ladder.order()).unwrap_or_default();
        declare("blocks", Dtype::U32, vec![blocks.len(), 2]);
        declare("labels", Dtype::I64, vec![numbers.len()]);
        declare("order", Dtype::U32, vec![order.len()]);
        declare("labels.text", Dtype::U8, vec![text.len()]);
        let mut other_tables = [bytemuck::cast_slice(&numbers), bytemuck::cast_slice(&order), &text[..]].concat();
        if let Some(Annex { table, .. }) = annex {
            declare("annex", Dtype::U8, vec![table.len()]);
            other_tables.extend(table);
        }
        declare("seal", Dtype::U8, vec![4]);

        let settings = Settings {
            shape: gallery.catalog.shape().unwrap_or_default().to_vec(),
            float32: gallery.precision == Precision::Single,
            text_labels: matches!(gallery.catalog.labels().first(), Some(Label::Text(_))),
            scaled: notes.scaled,
            learned_from: gallery.ladder().map_or(0, |ladder| ladder.learned_from),
            threshold: notes.threshold.map(|threshold| threshold.to_string()),
            sketch,
            annex: annex_settings,
        };
        let header = header(&settings, tensors);
        Self { len: header.len() + end, header, blocks, other_tables }
    }

    /// The size of the file.
    pub fn bytes(&self) -> usize {
        self.len
    }

    /// Hands the whole file to `emit`, piece by piece. Progress is in bytes.
    pub fn write(&self, mut emit: impl FnMut(&[u8]) -> Result<()>, job: &Job) -> Result<()> {
        job.expect(self.len);
        let mut emit = |bytes: &[u8]| emit(bytes).map(|()| job.advance(bytes.len()));
        emit(&self.header)?;
        let mut tables = Vec::with_capacity(8 * self.blocks.len() + self.other_tables.len());
        for block in &self.blocks {
            let mut checksum = crc32fast::Hasher::new();
            for piece in block.map(|block| block.bytes()).transpose()?.unwrap_or_default().chunks(PIECE) {
                job.check()?;
                checksum.update(piece);
                emit(piece)?;
            }
            tables.extend((block.map_or(0, |block| block.cols()) as u32).to_le_bytes());
            tables.extend(checksum.finalize().to_le_bytes());
        }
        tables.extend(&self.other_tables);
        emit(&tables)?;
        emit(&seal(&self.header, &tables))
    }
}

fn header(settings: &Settings, tensors: Vec<(String, TensorInfo)>) -> Vec<u8> {
    let version = if settings.annex.is_some() { VERSION } else { PLAIN_VERSION };
    let settings = serde_json::to_string(settings).expect("plain data");
    let entries = [("format", FORMAT.to_owned()), ("version", version.to_string()), ("settings", settings)];
    let entries = entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    let metadata = Metadata::new(Some(entries), tensors).expect("the tensors are contiguous");
    // Going through a `Value` sorts the keys, so that equal indexes make equal files.
    let mut json = serde_json::to_value(metadata).expect("plain data").to_string().into_bytes();
    json.resize((8 + json.len()).next_multiple_of(ALIGNMENT) - 8, b' ');
    [&(json.len() as u64).to_le_bytes()[..], &json].concat()
}
