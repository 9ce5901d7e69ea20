use std::num::NonZeroUsize;

use super::{Crop, Photo, Reason, Recognizer};
use crate::array::Dense;
use crate::index::Label;
use crate::index::file::{self, Notes, Writer};
use crate::recognize::Framing;
use crate::recognize::describe::Pose;
use crate::runtime::Job;
use crate::testing::Random;

const SIDE: usize = 48;

/// A pattern of waves for each `object`, under a light that slopes differently for each `view`.
fn image(object: u64, view: u64) -> Crop {
    let (mut pattern, mut light) = (Random::new(object), Random::new(1000 * (object + 1) + view));
    let waves: Vec<[f64; 3]> = (0..12).map(|_| [0.4, 0.4, 3.0].map(|size| size * pattern.normal())).collect();
    let slope = [light.normal(), light.normal()].map(|slope| slope / SIDE as f64);
    let mut level = |y: f64, x: f64| {
        let albedo = 15.0 + waves.iter().map(|[a, b, c]| (a * y + b * x + c).sin()).sum::<f64>();
        (albedo + 0.05 * light.normal()) * (slope[0] * y + slope[1] * x).exp()
    };
    let values = Vec::from_iter((0..SIDE * SIDE).map(|at| level((at / SIDE) as f64, (at % SIDE) as f64)));
    empty().crop(&Dense { shape: &[SIDE, SIDE], values: &values }, None, "image").unwrap()
}

fn empty() -> Recognizer {
    Recognizer::new(Framing::new([SIDE, SIDE]), 0.05).unwrap()
}

fn photo(label: u64, object: u64, view: u64) -> (Label, Photo) {
    (Label::Int(label as i64), Photo::new(image(object, view), &format!("{object}/{view}")).unwrap())
}

fn enrol(people: &Recognizer, objects: std::ops::Range<u64>) -> Recognizer {
    let photos = objects.flat_map(|object| (0..4).map(move |view| photo(object, object, view)));
    let (people, notes) = people.add(photos.collect(), &Job::sequential()).unwrap();
    assert!(notes.is_empty());
    people
}

fn bytes(people: &Recognizer) -> Vec<u8> {
    let mut bytes = Vec::new();
    let keep = |piece: &[u8]| {
        bytes.extend_from_slice(piece);
        Ok(())
    };
    Writer::new(people.gallery(), Notes::default(), Some(&people.annex())).write(keep, &Job::sequential()).unwrap();
    bytes
}

#[test]
fn members_are_known_and_strangers_are_not_from_one_label_up() {
    let queries = Vec::from_iter((0..6).map(|object| image(object, 9)));
    for count in [1, 2, 5] {
        let answers =
            enrol(&empty(), 0..count).recognize(&queries, NonZeroUsize::MIN, None, &Job::sequential()).unwrap();
        let named = Vec::from_iter(answers.iter().map(|who| who.known.then_some(who.hits[0].at as u64)));
        assert_eq!(named, Vec::from_iter((0..6).map(|object| (object < count).then_some(object))));
    }
}

#[test]
fn the_file_does_not_depend_on_the_way_there() {
    let (job, direct) = (Job::sequential(), bytes(&enrol(&empty(), 0..5)));
    let grown = enrol(&enrol(&enrol(&empty(), 1..4), 4..6), 0..1).remove(&[Label::Int(5)], &job).unwrap();
    assert!(bytes(&grown) == direct);

    let stored = file::from_bytes(&direct, "saved", &job).unwrap();
    let loaded = Recognizer::from_file(stored.gallery, stored.annex.unwrap(), "saved").unwrap();
    assert!(bytes(&loaded) == direct && loaded.limits() == grown.limits());
}

#[test]
fn removing_a_label_removes_its_misfiled_images_too() {
    let job = Job::sequential();
    // One alone would be set aside at once, as unlike the rest.
    let before = enrol(&empty(), 0..3).add(vec![photo(1, 7, 5), photo(1, 7, 6)], &job).unwrap().0;
    let (after, notes) = before.add((0..4).map(|view| photo(7, 7, view)).collect(), &job).unwrap();
    assert_eq!(
        Vec::from_iter(notes.iter().map(|note| (&*note.name, note.reason))),
        [("7/5", Reason::Misfiled), ("7/6", Reason::Misfiled)]
    );
    assert!(bytes(&after.remove(&[Label::Int(7)], &job).unwrap()) == bytes(&enrol(&empty(), 0..3)));
}

#[test]
fn moved_images_are_aligned_in_the_gallery_and_as_queries() {
    let (job, describer) = (Job::sequential(), empty());
    let moved = |crop: Crop, pose: [f32; 4]| Crop::of(&crop.frame(describer.describer()).unwrap().moved(pose.into()));
    let poses = [[3.0, -2.0, 0.05, 0.0], [-3.0, 2.0, -0.05, 0.0], [2.0, 3.0, 0.0, 0.06], [-2.0, -3.0, 0.0, -0.06]];
    let photos = (0..4).map(|view| Photo::new(moved(image(9, view), poses[view as usize]), "moved").unwrap());
    let people = enrol(&empty(), 0..2).add(photos.map(|photo| (Label::Int(9), photo)).collect(), &job).unwrap().0;
    for (photo, pose) in people.members[&Label::Int(9)].photos.iter().zip(poses) {
        assert!(people.aligner.apart(Pose::from(pose).then(photo.facts.pose), Pose::UNMOVED) < 0.5);
    }
    let queries = [0, 1, 9].map(|object| moved(image(object, 8), [-4.0, 3.0, 0.08, -0.1]));
    let answers = people.recognize(&queries, NonZeroUsize::MIN, None, &job).unwrap();
    assert_eq!(
        Vec::from_iter(answers.iter().map(|who| (who.hits[0].at, who.known))),
        [(0, true), (1, true), (2, true)]
    );
}
