//! What can be sent, and what happens when the two ends disagree about it.

use alloc::vec;
use core::num::NonZero;
use core::time::Duration;

use uicom::heapless::String;
use uicom::{Error, Message};

use super::{Outcome, Rig, cause};
use crate::types::{Collections, Entry, Figure, Scalars, Tagged, Text, Unit};

pub fn every_kind_of_value_makes_the_round_trip(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    let scalars = Scalars {
        unsigned: (0xfe, 0xfedc, u32::MAX, u64::MAX - 1, u128::MAX - 2, 3),
        signed: (i8::MIN, -2, i32::MIN, i64::MIN + 1, i128::MIN + 2, -3),
        floats: (f32::MIN_POSITIVE, f64::NEG_INFINITY),
        flag: true,
        letter: '🦀',
        count: NonZero::<u16>::MAX,
        time: Duration::MAX,
        nothing: (),
    };
    assert_eq!(lab.scalars(scalars)?, scalars);

    let (width, height) = (3, 0x400);
    let figures = [
        Figure::Point,
        Figure::Circle(9),
        Figure::Box { width, height },
    ];
    let mut full = Collections {
        grid: [[1, -2, 3], [-4, 5, i16::MIN]],
        list: figures.map(Some).into_iter().chain([None]).collect(),
        name: "zwölf bytes".try_into().unwrap(),
        pairs: [('a', Ok(1)), ('ß', Err(Unit))].into_iter().collect(),
        table: [(7, Tagged(1, true))].into_iter().collect(),
        set: [500, 1].into_iter().collect(),
        ..Collections::default()
    };
    full.queue.extend([4, 5, 6]);
    full.queue.push_front(3).unwrap();
    for collections in [full, Collections::default()] {
        assert_eq!(lab.collections(&collections)?, collections);
    }

    for (key, value) in [("", None), ("naïve", Some(&[0, 255, 1][..]))] {
        assert_eq!(lab.entry(key, value)?, Entry { key, value });
    }
    Ok(())
}

pub fn borrowed_results_come_by_every_kind_of_call(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    let (three, two) = (lab.start_sevens(3)?, lab.start_sevens_later(2)?);
    assert_eq!(two.wait(&mut lab)?, [7; 2]);
    assert_eq!(three.wait(&mut lab)?, [7; 3]);
    assert_eq!(rig.pd.block_on(lab.sevens_async(9)).unwrap()?, [7; 9]);
    let loud = rig.pd.block_on(lab.shout_async("hey")).unwrap()?;
    assert_eq!(loud, Text("HEY".into()));
    Ok(())
}

pub fn what_does_not_fit_fails_that_call_alone(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    // A length takes four bytes.
    let largest = lab.geometry().max_message() - 4;
    let text = "x".repeat(largest + 1);
    assert_eq!(cause(lab.shout(&text)), (Error::TooLarge, false));
    assert_eq!(cause(lab.start_shout(&text)), (Error::TooLarge, false));
    assert_eq!(cause(lab.sevens(largest + 1)), (Error::TooLarge, true));
    assert_eq!(
        cause(lab.sevens_later(largest + 1)),
        (Error::TooLarge, true)
    );
    assert_eq!(lab.shout(&text[1..])?.0.len(), largest);
    assert_eq!(lab.sevens_later(largest)?, vec![7; largest]);
    Ok(())
}

#[uicom::service]
trait Bulky {
    fn add(&mut self, a: u64, b: u64) -> u64;
    fn store(&mut self, name: String<300>);
}

pub fn a_method_that_may_not_fit_is_refused_before_any_call(rig: Rig) -> Outcome {
    let failed = BulkyClient::try_new(rig.connect()).unwrap_err();
    assert_eq!(failed.method(), "Bulky::store");
    let mut bulky = BulkyClient::new(rig.connect());
    assert_eq!(cause(bulky.store(String::new())), (Error::TooLarge, false));
    assert_eq!(bulky.add(1, 2)?, 3);
    Ok(())
}

/// Another release of the lab: it has fewer methods, in another order, and some have changed.
#[uicom::service]
trait OtherLab {
    fn take_notes(&mut self) -> Tally;
    #[uicom(name = "add")]
    fn sum(&mut self, #[uicom(name = "a")] left: u64, _b: u64) -> u64;
    fn figure(&mut self, figure: Reordered) -> Reordered;
    fn stamp(&mut self) -> u32;
    fn sevens_later(&mut self, len: usize) -> &[u8];
    fn subtract(&mut self, a: u64, b: u64) -> u64;
    fn watch(&mut self, events: uicom::Subscriber<u64>);
    #[uicom(one_way)]
    fn note(&mut self, number: u64);
    #[uicom(one_way)]
    fn whisper(&mut self);
}

/// `Notes`, by another name.
#[derive(Debug, Message)]
struct Tally {
    count: u32,
    out_of_order: u32,
}

#[derive(Debug, Message)]
enum Reordered {
    Circle(u32),
    Point,
    Box { width: u16, height: u16 },
}

pub fn a_changed_method_fails_alone_and_by_name(rig: Rig) -> Outcome {
    let mut lab = OtherLabClient::new(rig.connect());
    assert_eq!(
        alloc::format!("{}", lab.stamp().unwrap_err()),
        "OtherLab::stamp: the two ends disagree about the type (it did not run)"
    );
    let mismatch = (Error::TypeMismatch, false);
    assert_eq!(cause(lab.figure(Reordered::Point)), mismatch);
    assert_eq!(cause(lab.watch()?.next(&lab)), mismatch);
    assert_eq!(cause(lab.subtract(2, 1)), (Error::UnknownMethod, false));
    assert_eq!(lab.sum(2, 1)?, 3);
    assert_eq!(lab.sevens_later(1)?, [7]);
    Ok(())
}

pub fn a_refused_one_way_method_fails_its_next_call(rig: Rig) -> Outcome {
    let mut lab = OtherLabClient::new(rig.connect());
    lab.take_notes()?;
    lab.note(0)?;
    lab.whisper()?;
    assert_eq!(lab.take_notes()?.count, 0);
    assert_eq!(cause(lab.note(0)), (Error::TypeMismatch, false));
    assert_eq!(cause(lab.whisper()), (Error::UnknownMethod, false));
    Ok(())
}
