use super::file::{self, Notes, Replacement, Stored, Writer};
use super::{Gallery, Label, Precision};
use crate::Error;
use crate::array::Dense;
use crate::runtime::Job;
use crate::testing::{gallery_of, pictures};

const NOTES: Notes = Notes { threshold: Some(f64::INFINITY), scaled: true };

fn to_bytes(gallery: &Gallery, notes: Notes) -> Vec<u8> {
    let mut bytes = Vec::new();
    let emit = |piece: &[u8]| {
        bytes.extend_from_slice(piece);
        Ok(())
    };
    Writer::new(gallery, notes, None).write(emit, &Job::sequential()).unwrap();
    bytes
}

#[test]
fn a_file_gives_back_what_was_saved() {
    let (folder, job) = (tempfile::tempdir().unwrap(), Job::sequential());
    for (shape, precision) in [(&[20, 20][..], Precision::Double), (&[400], Precision::Single)] {
        let (mut gallery, path) = (gallery_of(&pictures(5, 20).0, shape, 0, precision), folder.path().join("index"));
        gallery.apply(gallery.prepare_sketch(8, 2, 1, Some(3), &job).unwrap());
        let mut replacement = Replacement::try_begin(&path, Vec::new()).unwrap().unwrap();
        assert!(Replacement::try_begin(&path, Vec::new()).unwrap().is_none());
        replacement.write(|emit| Writer::new(&gallery, NOTES, None).write(emit, &job)).unwrap();
        replacement.commit().unwrap();
        for mapped in [false, true] {
            let Stored { gallery: loaded, notes, .. } = file::load(&path, mapped, &job).unwrap();
            assert_eq!((notes, loaded.basis(&Label::Int(3)).unwrap()), (NOTES, gallery.basis(&Label::Int(3)).unwrap()));
            assert_eq!(to_bytes(&loaded, notes), std::fs::read(&path).unwrap());
        }
    }
}

#[test]
fn a_released_file_opens_and_any_damage_is_caught() {
    let (bytes, job) = (include_bytes!("../../tests/data/version-1.l1q"), Job::sequential());
    let Stored { gallery, notes, .. } = file::from_bytes(bytes, "released", &job).unwrap();
    assert_eq!(to_bytes(&gallery, notes), bytes);
    for at in (0..bytes.len()).step_by(7) {
        let mut damaged = bytes.to_vec();
        damaged[at] ^= 1;
        for contents in [&damaged[..], &bytes[..at]] {
            assert!(matches!(file::from_bytes(contents, "damaged", &job), Err(Error::BadFile { .. })), "byte {at}");
        }
    }
}

#[test]
fn removal_keeps_the_rest_in_order() {
    let ((bases, _), job) = (pictures(8, 10), Job::sequential());
    let original = gallery_of(&bases, &[10, 10], 0, Precision::Double);
    let mut gallery = file::from_bytes(&to_bytes(&original, NOTES), "", &job).unwrap().gallery;
    assert!(matches!(gallery.prepare_remove(&[Label::Int(1), Label::Int(8)], &job), Err(Error::UnknownLabel(_))));
    gallery.apply(gallery.prepare_remove(&[7, 0, 2, 3, 7, 5].map(Label::Int), &job).unwrap());
    gallery
        .apply(gallery.prepare_bases(&[Dense { shape: &[1, 1, 100], values: &bases[0][..100] }], None, &job).unwrap());

    assert_eq!(
        (gallery.catalog().labels(), gallery.catalog().ranks()),
        (&[1, 4, 6, 7].map(Label::Int)[..], &[3, 3, 3, 1][..])
    );
    assert_eq!((gallery.catalog().find(&Label::Int(6)), gallery.catalog().min_rank()), (Some(2), 1));
    assert_eq!(gallery.basis(&Label::Int(4)).unwrap(), original.basis(&Label::Int(4)).unwrap());
    // Most of the loaded file went, so the rest was copied out of it.
    assert!(
        gallery
            .subspaces()
            .iter()
            .flat_map(|subspace| subspace.blocks())
            .all(|block| block.loaded_file_bytes().is_none())
    );
}

#[test]
fn samples_are_grouped_by_sorted_label() {
    let values = [0.0, 3.0, 0.0, 2.0, 0.0, 0.0, 0.0, 0.0, 1.0];
    let (mut gallery, labels) = (Gallery::new(Precision::Double), ["b", "a", "b"].map(|name| Label::Text(name.into())));
    let change = gallery.prepare_samples(
        &Dense { shape: &[3, 3], values: &values },
        labels.to_vec(),
        super::Learning { rank: 1.try_into().unwrap(), robust: false, weights: None },
        &Job::sequential(),
    );
    gallery.apply(change.unwrap());
    assert_eq!(gallery.catalog().labels(), &labels[1..]);
    assert_eq!(Vec::from_iter(gallery.basis(&labels[0]).unwrap().into_iter().map(f64::abs)), [0.0, 1.0, 0.0]);
}
