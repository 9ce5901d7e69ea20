//! Any bytes must give an index or an error, and an index must survive being used. `make fuzz` runs this.

#![no_main]

use std::num::NonZeroUsize;

use l1query::array::Dense;
use l1query::index::Gallery;
use l1query::index::file::{self, Stored};
use l1query::recognize::{Photo, Recognize, Recognizer};
use l1query::runtime::Job;
use l1query::search::{Batch, Found, Goal, Scope, Search, SketchScan, ask};
use safetensors::SafeTensors;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let job = Job::sequential();
    drop(file::from_bytes(bytes, "raw", &job));
    // Checksums stop nearly every mutation at the door, so also try it with them put right.
    if let Some(Stored { gallery, notes, annex }) =
        forged(bytes).and_then(|forged| file::from_bytes(&forged, "forged", &job).ok())
    {
        exercise(&gallery, notes, &job);
        if let Some(people) = annex.and_then(|annex| Recognizer::from_file(gallery, annex, "forged").ok()) {
            exercise_recognizer(&people, &job);
        }
    }
});

fn forged(bytes: &[u8]) -> Option<Vec<u8>> {
    let (length, metadata) = SafeTensors::read_metadata(bytes).ok()?;
    let (start, mut bytes) = (8 + length, bytes.to_vec());
    let table = start + metadata.info("blocks")?.data_offsets.0;
    let count = *metadata.info("labels")?.shape.first()?;
    let mut entry = table;
    for name in metadata.offset_keys().iter().take_while(|name| *name != "blocks") {
        let info = metadata.info(name)?;
        let (mut offset, width) =
            (start + info.data_offsets.0, info.shape.get(1)?.checked_mul(info.dtype.bitsize() / 8)?);
        for _ in 0..match name.as_str() {
            "sketch.matrix" => 1,
            "crops" => *info.shape.first()?,
            _ => count,
        } {
            let vectors = u32::from_le_bytes(*bytes.get(entry..)?.first_chunk()?) as usize;
            let block = bytes.get(offset..)?.get(..vectors.checked_mul(width)?)?;
            let checksum = crc32fast::hash(block);
            offset += block.len();
            bytes.get_mut(entry + 4..entry + 8)?.copy_from_slice(&checksum.to_le_bytes());
            entry += 8;
        }
    }
    let end = bytes.len() - 4;
    let seal = crc32fast::hash(&[&bytes[..start], bytes.get(table..end)?].concat());
    bytes[end..].copy_from_slice(&seal.to_le_bytes());
    Some(bytes)
}

fn exercise(gallery: &Gallery, notes: file::Notes, job: &Job) {
    let mut copy = Vec::new();
    let keep = |piece: &[u8]| {
        copy.extend_from_slice(piece);
        Ok(())
    };
    file::Writer::new(gallery, notes, None).write(keep, job).expect("a loaded index can be written");
    file::from_bytes(&copy, "copy", job).expect("and read again");

    let Some(shape) = gallery.catalog().shape().filter(|shape| shape.iter().product::<usize>() < 1 << 16) else {
        return;
    };
    let values: Vec<f64> = (0..shape.iter().product()).map(|at: usize| (at * at % 17) as f64).collect();
    let (query, all) =
        (Dense { shape, values: &values }, Scope::new(gallery.catalog(), None).expect("no label is named"));
    let (batch, k) = (Batch::new(&query), 2.try_into().expect("it is not zero"));
    if let Ok([Found::Hits(hits, _)]) = ask(gallery, &Search::exact(Goal::Nearest(k)), batch, &all, job).as_deref() {
        assert_eq!(hits.len(), all.count().min(2));
    }
    drop(ask(gallery, &SketchScan, batch, &all, job));
    drop(ask(gallery, &Recognize::Images { k, threshold: 1.0 }, batch, &all, job));
}

fn exercise_recognizer(people: &Recognizer, job: &Job) {
    let shape = &[20, 20, 3][..2 + usize::from(people.framing().color)];
    let values: Vec<f64> = (0..shape.iter().product()).map(|at: usize| (at * at % 17) as f64).collect();
    let crop = people.crop(&Dense { shape, values: &values }, None, "image").expect("it is a picture");
    drop((people.report(), people.recognize(std::slice::from_ref(&crop), NonZeroUsize::MIN, None, job)));
    if let Some(label) = people.gallery().catalog().labels().first() {
        drop(people.add(vec![(label.clone(), Photo::new(crop, "image").expect("it is in memory"))], job));
        drop(people.remove(std::slice::from_ref(label), job));
    }
}
