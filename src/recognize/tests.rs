use super::decision::Standard;
use super::picture::Picture;
use super::{Limits, Misfits, Recognition, Recognize, calibrate, threshold};
use crate::Error;
use crate::array::Dense;
use crate::index::{Catalog, Gallery, Label, Precision};
use crate::runtime::Job;
use crate::search::{Batch, Scope, ask};
use crate::testing::{ask_shards, at_every_level, gallery_of, pictures};

const SIDE: usize = 32;

fn facts(answers: &[Recognition]) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    answers.iter().map(|who| (who.hits.clone(), who.gap, who.misfit, who.known, who.mask.clone())).collect()
}

/// The answers at the lowest threshold.
fn recognize(gallery: &Gallery, shape: &[usize], values: &[f64]) -> Vec<Recognition> {
    let (question, all) = (Recognize::Images { k: super::TWO, threshold: 1.0 }, Scope::new(gallery.catalog(), None));
    ask(gallery, &question, Batch::new(&Dense { shape, values }), &all.unwrap(), &Job::sequential()).unwrap()
}

#[test]
fn to_be_known_is_to_fit_and_to_stand_apart() {
    let admit = |gap, first, second| Limits { misfit: 0.5, gap }.admit(Misfits { first, second });
    assert!(admit(2.0, 0.25, 0.5) && admit(f64::INFINITY, 0.0, 0.1));
    assert!(!admit(2.0, 0.25, 0.4) && !admit(1.0, 0.5, 9.0) && !admit(1.0, 0.2, 0.2) && !admit(1.0, 0.0, 0.0));

    let (alone, crowd) = (Standard::new(true, 1), Standard::new(true, 50));
    assert!(alone.stand_in < crowd.stand_in);
    assert_eq!([None, Some(9.0), Some(f64::INFINITY)].map(|gap| alone.misfits(0.2, gap).second), [alone.stand_in; 3]);
    assert_eq!([1.0, 2.0].map(|gap| alone.misfits(0.2, Some(gap)).gap()), [1.0, 2.0]);
}

#[test]
fn one_label_knows_only_its_own() {
    let (bases, points) = pictures(4, SIDE);
    for shape in [&[SIDE, SIDE][..], &[SIDE * SIDE]] {
        let gallery = gallery_of(&bases[..1], shape, 0, Precision::Double);
        let answers = recognize(&gallery, &[4, SIDE * SIDE], &points.concat());
        assert!(answers.iter().all(|who| who.hits.len() == 1 && who.gap >= 1.0));
        assert!(answers[0].known && answers[1..].iter().all(|who| who.misfit > 2.0 * answers[0].misfit));
    }
}

#[test]
fn a_featureless_image_is_unknown_however_well_it_fits() {
    let picture = |value: fn(usize) -> f64| Vec::from_iter((0..SIDE * SIDE).map(value));
    let (flat, shaded) = (picture(|_| 150.0), picture(|at| 0.3 * (at / SIDE) as f64 + 0.7 * (at % SIDE) as f64));
    let (mut gallery, job) = (Gallery::new(Precision::Double), Job::sequential());
    let walls = Dense { shape: &[1, 2, SIDE, SIDE], values: &[&flat[..], &shaded].concat() };
    gallery.apply(gallery.prepare_bases(&[walls], None, &job).unwrap());
    let (speck, spike) = (picture(|at| if at == 99 { 151.0 } else { 150.0 }), picture(|at| f64::from(at == 99) * 1e17));
    for who in recognize(&gallery, &[4, SIDE, SIDE], &[flat, shaded, speck, spike].concat()) {
        assert_eq!((who.misfit, who.known), (1.0, false));
    }
}

#[test]
fn a_cover_is_hidden_in_one_gallery_as_in_its_shards() {
    let (mut bases, points) = pictures(7, SIDE);
    // The twin ties with subspace 0 from another shard.
    bases.push(bases[0].clone());
    let covered = |at: usize| at / SIDE >= 22;
    let values: Vec<f64> = points
        .iter()
        .flat_map(|point| point.iter().enumerate().map(|(at, &value)| if covered(at) { 9.0 } else { value }))
        .collect();
    let images = Dense { shape: &[7, SIDE, SIDE], values: &values };
    let part = |from: usize, to: usize| gallery_of(&bases[from..to], &[SIDE, SIDE], from, Precision::Double);
    let (whole, shards, job) = (part(0, 8), [part(0, 1), part(1, 5), part(5, 8)], Job::sequential());
    at_every_level(|| {
        let (question, all) = (Recognize::Images { k: 3.try_into().unwrap(), threshold: 1.3 }, |catalog: &Catalog| {
            Scope::new(catalog, None).unwrap()
        });
        let answers = ask(&whole, &question, Batch::new(&images), &all(whole.catalog()), &job).unwrap();
        assert_eq!(facts(&ask_shards(&shards, question, Batch::new(&images), all)), facts(&answers));
        assert_eq!((answers[0].hits[0].at, answers[0].gap, answers[0].known), (0, 1.0, false));
        for (truth, who) in answers.iter().enumerate().skip(1) {
            assert_eq!((who.hits[0].at, who.hits.len(), who.known), (truth, 3, true));
            let kept = |under: bool| (0..SIDE * SIDE).filter(|&at| who.mask[at] && covered(at) == under).count();
            assert!(kept(true) < 10 && kept(false) > 500, "{} {}", kept(true), kept(false));
        }

        let own = |catalog: &Catalog| Scope::without_own(catalog, &Vec::from_iter((0..7).map(Label::Int))).unwrap();
        let strangers = ask(&whole, &Recognize::Strangers, Batch::new(&images), &own(whole.catalog()), &job).unwrap();
        assert_eq!(facts(&ask_shards(&shards, Recognize::Strangers, Batch::new(&images), own)), facts(&strangers));
        assert!(strangers.iter().enumerate().all(|(own, who)| who.hits.iter().all(|hit| hit.at != own)));
    });
}

#[test]
fn calibration_lets_in_its_share() {
    let chosen = |share| calibrate::<Error>(share, || Ok((1..100).map(f64::from).collect()));
    assert_eq!([0.0, 0.05].map(|share| chosen(share).unwrap()), [99f64.next_up(), 95f64.next_up()]);
    assert!(chosen(1.0).is_err() && threshold(Some(0.5), None).is_err());
    assert!(threshold(None, Some(&[9, 9])).unwrap() > threshold(None, Some(&[81])).unwrap());
}

#[test]
fn pictures_are_summed_and_filled() {
    let picture = Picture { height: 3, width: 5 };
    assert_eq!(picture.box_sums(&[1.0; 15], 1)[..7], [4.0, 6.0, 6.0, 6.0, 4.0, 6.0, 9.0]);
    let without = |holes: &[usize]| Vec::from_iter((0..15).map(|at| !holes.contains(&at)));
    assert_eq!(picture.fill_holes(&without(&[6, 8, 9]), &without(&[9])), without(&[8, 9]));
}
