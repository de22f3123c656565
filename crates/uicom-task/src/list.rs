//! Lists that run through the records themselves. A record is in one at a time.

use core::cell::Cell;
use core::iter;

use crate::record::Record;

type Link = Cell<Option<&'static Record>>;

pub(crate) struct List {
    first: Link,
    last: Link,
}

impl List {
    pub(crate) const fn new() -> Self {
        Self {
            first: Cell::new(None),
            last: Cell::new(None),
        }
    }

    #[inline(always)]
    pub(crate) fn first(&self) -> Option<&'static Record> {
        self.first.get()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static Record> {
        iter::successors(self.first(), |record| record.next.get())
    }

    #[inline(always)]
    fn link_after(&self, previous: Option<&'static Record>) -> &Link {
        previous.map_or(&self.first, |previous| &previous.next)
    }

    #[inline(always)]
    pub(crate) fn push(&self, record: &'static Record) {
        record.next.set(None);
        let previous = self.last.replace(Some(record));
        self.link_after(previous).set(Some(record));
    }

    /// Puts it ahead of the first that it `precedes`, in a list where it precedes all after that.
    #[inline(always)]
    pub(crate) fn insert(&self, record: &'static Record, precedes: impl Fn(&Record) -> bool) {
        if !self.last.get().is_some_and(&precedes) {
            return self.push(record);
        }
        let previous = self.iter().take_while(|other| !precedes(other)).last();
        let next = self.link_after(previous).replace(Some(record));
        record.next.set(next);
    }

    /// Puts it ahead of as many of its equals as allow that, in a list that is in order of rank.
    pub(crate) fn overtake(&self, record: &'static Record) {
        let rank = record.rank.get();
        let rivals = self.iter().take_while(|other| other.rank.get() <= rank);
        let stays_ahead =
            |other: &&Record| other.rank.get() < rank || other.overtakes_left.get() == 0;
        let previous = rivals.filter(stays_ahead).last();
        let next = self.link_after(previous).replace(Some(record));
        record.next.set(next);
        if next.is_none() {
            self.last.set(Some(record));
        }
        iter::successors(next, |other| other.next.get())
            .take_while(|other| other.rank.get() == rank)
            .for_each(|other| other.overtakes_left.update(|left| left - 1));
    }

    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<&'static Record> {
        let first = self.first()?;
        self.unlink(None, first);
        Some(first)
    }

    pub(crate) fn remove(&self, record: &Record) {
        let previous = self.iter().take_while(|other| !other.is(record)).last();
        if self.link_after(previous).get().is_some() {
            self.unlink(previous, record);
        }
    }

    /// Removes those that are `wanted`, in order, and passes each to `take`.
    #[inline]
    pub(crate) fn extract(
        &self,
        mut wanted: impl FnMut(&Record) -> bool,
        mut take: impl FnMut(&'static Record),
    ) {
        let mut previous = None;
        while let Some(record) = self.link_after(previous).get() {
            if wanted(record) {
                self.unlink(previous, record);
                take(record);
            } else {
                previous = Some(record);
            }
        }
    }

    #[inline(always)]
    fn unlink(&self, previous: Option<&'static Record>, record: &Record) {
        let next = record.next.get();
        self.link_after(previous).set(next);
        if next.is_none() {
            self.last.set(previous);
        }
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::boxed::Box;
    use std::vec::Vec;

    use super::*;
    use crate::record::Rank;

    /// Its room serves as its name.
    fn task(name: usize, rank: u64, overtakes_left: u8) -> &'static Record {
        let record = Box::leak(Box::new(Record::new(name)));
        record.rank.set(Rank(rank));
        record.overtakes_left.set(overtakes_left);
        record
    }

    #[test]
    fn new_requests_keep_their_order_and_overtake_only_equals_and_only_so_often() {
        let list = List::new();
        for old in [task(1, 0, 9), task(2, 1, 2), task(3, 1, 3), task(4, 2, 9)] {
            list.push(old);
        }
        (10..14).for_each(|name| list.overtake(task(name, 1, 0)));
        list.overtake(task(14, 3, 0));
        list.push(task(5, 3, 9));
        let names: Vec<_> = list.iter().map(|record| record.room).collect();
        assert_eq!(names, [1, 10, 11, 2, 12, 3, 13, 4, 14, 5]);
    }
}
