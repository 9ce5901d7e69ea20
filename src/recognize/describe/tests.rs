use super::layer::{Grid, Pooling};
use super::pose::Place;
use super::{Frame, Framing, Plane, Pose, Region};
use crate::array::Dense;
use crate::recognize::filter::{Channels, Filter};
use crate::recognize::picture::Picture;

const SIZE: Picture = Picture { height: 40, width: 56 };
const POSE: [f32; 4] = [1.3, -2.1, 0.07, -0.12];

/// Linear, so every filter and interpolation keeps it, away from the edge.
fn ramp(place: Place) -> f32 {
    100.0 + 2.0 * place.re - 0.5 * place.im
}

fn place(size: Picture, at: usize) -> Place {
    Place::new((at % size.width) as f32, (at / size.width) as f32) - size.centre()
}

fn plane() -> Plane {
    Plane::from_fn(SIZE, |row, column| [ramp(place(SIZE, row * SIZE.width + column))])
}

#[test]
fn poses_compose_and_invert() {
    let (one, other, point) = (Pose::from(POSE), Pose::from([0.5, 4.0, -0.2, 0.3]), Place::new(7.0, -3.0));
    assert!((one.then(other).of(point) - one.of(other.of(point))).norm_sqr() < 1e-9);
    assert!(one.then(one.inverse()).apart(Pose::UNMOVED, 20.0) < 1e-5);
    assert_eq!(Pose::from(<[f32; 4]>::from(one)), one);
}

#[test]
fn layers_and_frames_are_read_at_a_pose() {
    let (pose, window) = (Pose::from(POSE), Picture { height: 9, width: 13 });
    let moved = Frame { planes: vec![plane()] }.moved(pose).middle(Picture { height: 10, width: 14 }).grey();
    for (at, [level]) in moved.values.iter().enumerate() {
        assert!((level - ramp(pose.of(place(moved.size, at)))).abs() < 1e-3);
    }
    for step in [1, 2] {
        let mut read = vec![[0.0]; window.area()];
        Pooling::new(SIZE, 1.5, step).apply(&plane()).read(&Grid::whole(window).places(), pose, &mut read);
        assert!(read.iter().enumerate().all(|(at, [level])| (level - ramp(pose.of(place(window, at)))).abs() < 1e-3));
    }
}

#[test]
fn a_pose_that_is_no_number_reads_within_the_layer() {
    let mut read = vec![[0.0]; SIZE.area()];
    for wild in [f32::NAN, f32::INFINITY, -1e30] {
        Pooling::new(SIZE, 1.5, 2).apply(&plane()).read(&Grid::whole(SIZE).places(), [wild; 4].into(), &mut read);
        assert!(read.iter().all(|[level]| (30.0..170.0).contains(level)));
    }
}

#[test]
fn a_region_is_cut_like_an_image_of_its_own() {
    let level = |at: usize, width: usize| (at / width * (at % width) % 23) as f64;
    let own = Vec::from_iter((0..48 * 48).map(|at| level(at, 48)));
    let around = Vec::from_iter((0..70 * 90).map(|at: usize| match (at / 90, at % 90) {
        (row @ 10..58, column @ 30..78) => own[(row - 10) * 48 + column - 30],
        _ => 99.0,
    }));
    let cut = |shape: &[usize], values, region| Framing::new([48, 48]).cut(&Dense { shape, values }, region, "image");
    let part = cut(&[70, 90], &around, Some(Region { corner: [10.0, 30.0], size: [48.0, 48.0] })).unwrap();
    assert_eq!(part.grey().values, cut(&[48, 48], &own, None).unwrap().grey().values);
    assert!(cut(&[48, 48], &own, Some(Region { corner: [48.0, 0.0], size: [9.0, 9.0] })).is_err());
}

#[test]
fn filters_keep_a_ramp() {
    let size = Picture { height: 30, width: 40 };
    let ramp = Channels::from_fn(size, |row, column| [row as f32, column as f32]);
    let close =
        |found: [f32; 2], expected: [f32; 2]| (found[0] - expected[0]).abs() + (found[1] - expected[1]).abs() < 1e-4;
    assert!(close(Filter::gaussian(size, 1.0, 4).apply(&ramp).at(3, 5), [12.0, 21.0]));
    assert!(close(Filter::resizing(size, Picture { height: 15, width: 80 }).apply(&ramp).at(4, 21), [8.5, 10.25]));
    assert_eq!(Filter::resizing(size, size).apply(&ramp).values, ramp.values);
    assert!(close(ramp.motions(2.0)[0].at(0, 7), [0.5, 0.0]));
}
