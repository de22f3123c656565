//! Many messages at a time.
//!
//! What limits a stream between cores is the cache lines that it moves. So a batch packs messages
//! into a slot, one after another, under one header, and the slot goes back when the last is taken.

use super::{Channel, Counts, Taken};
use crate::end::End;
use crate::message::in_place::Received;
use crate::message::{Decoder, Message, OwnedMessage, Shape};
use crate::ring::{Arrival, Body, Kind};
use crate::wake::Changes;
use crate::{Deadline, Error, SendError};

impl<S: OwnedMessage, R: OwnedMessage> Channel<S, R> {
    const SEND_BOUND: Option<usize> = packing_bound(<S as Message>::SHAPE);
    const RECV_BOUND: Option<usize> = packing_bound(<R as Message>::SHAPE);

    /// Sends as many messages as there is room for, notifies once, and says how many it sent.
    ///
    /// It takes a message from the iterator only when there is room for it. One that is too large
    /// ends the batch, and comes back in the error.
    #[inline]
    pub fn try_send_batch(
        &mut self,
        messages: &mut impl Iterator<Item = S>,
    ) -> Result<usize, SendError<S>> {
        let mut count = 0;
        self.fill(&mut messages.inspect(|_| count += 1))?;
        Ok(count)
    }

    /// Sends all the messages, waiting for room, and notifies the peer once for each full ring.
    ///
    /// Messages share a slot for as long as the largest of their type would still fit, unless the
    /// type holds a [`Buffer`](crate::pool::Buffer). So a ring can hold more than `depth` of them,
    /// and the peer sees a slot's messages only once it is full or the iterator ends.
    ///
    /// It takes a message from the iterator only when there is room for it, so pass `&mut iterator`
    /// to keep the rest after an error. One that is too large comes back in the error.
    #[inline]
    pub fn post_batch(
        &mut self,
        messages: impl IntoIterator<Item = S>,
    ) -> Result<(), SendError<S>> {
        self.post_batch_until(messages, Deadline::Never)
    }

    /// Like [`Channel::post_batch`], with a deadline.
    #[inline]
    pub fn post_batch_until(
        &mut self,
        messages: impl IntoIterator<Item = S>,
        deadline: impl Into<Deadline>,
    ) -> Result<(), SendError<S>> {
        let mut messages = messages.into_iter();
        let mut waiter = self.begin(deadline).map_err(between_messages)?;
        while !self.fill(&mut messages)? {
            let end = self.end();
            end.restart(&mut waiter);
            // A receiver that keeps up would never make us wait.
            (waiter.check_deadline(end.common.platform))
                .and_then(|()| end.wait_for_room(&mut waiter))
                .map_err(between_messages)?;
        }
        Ok(())
    }

    /// Passes `each` the messages that are there, at most `limit`, and says how many. It fails with
    /// [`Error::Empty`] if there are none. The peer is notified once, if it waits for room.
    #[inline]
    pub fn try_recv_batch(&mut self, limit: usize, each: impl FnMut(R)) -> Result<usize, Error> {
        self.drain(Self::try_take, limit, each)
    }

    /// Like [`Channel::try_recv_batch`], but waits for the first message.
    #[inline]
    pub fn recv_batch(&mut self, limit: usize, each: impl FnMut(R)) -> Result<usize, Error> {
        self.recv_batch_until(limit, each, Deadline::Never)
    }

    /// Like [`Channel::recv_batch`], with a deadline.
    #[inline]
    pub fn recv_batch_until(
        &mut self,
        limit: usize,
        each: impl FnMut(R),
        deadline: impl Into<Deadline>,
    ) -> Result<usize, Error> {
        let mut waiter = self.begin(deadline)?;
        self.drain(
            |channel, to| channel.wait_and_take(&mut waiter, to),
            limit,
            each,
        )
    }

    /// Publishes until the ring is full, and says whether the messages ran out first.
    #[inline]
    pub(super) fn fill(
        &mut self,
        messages: &mut impl Iterator<Item = S>,
    ) -> Result<bool, SendError<S>> {
        let first = self.end().tx.sent();
        let mut fill = || {
            self.end().check_open().map_err(between_messages)?;
            for _ in 0..self.geometry().depth() {
                if !self.end().has_slot().map_err(between_messages)? {
                    break;
                }
                if self.fill_slot(messages)? {
                    return Ok(true);
                }
            }
            Ok(messages.size_hint().1 == Some(0))
        };
        let finished = fill();
        if self.end().tx.sent() != first {
            self.end().announce(Changes::ARRIVAL);
        }
        finished
    }

    /// Fills a slot that is known to be free, and says whether the messages ran out first.
    #[inline(always)]
    fn fill_slot(&mut self, messages: &mut impl Iterator<Item = S>) -> Result<bool, SendError<S>> {
        let (end, slot) = (self.end(), self.end().tx.body());
        // An answer has a kind of its own, and so a slot of its own.
        let packs = |&bound: &usize| bound <= slot.capacity() && self.counts.owed == 0;
        let Some(bound) = Self::SEND_BOUND.filter(packs) else {
            let put = |message| self.put(Ok(()), message).map(|()| false);
            return messages.next().map_or(Ok(true), put);
        };
        let mut packed = Packed {
            end,
            tag: Self::SEND_TAG,
            words: 0,
        };
        // Each part is as large as a constant, so the checks of each field's place fold away.
        while let Some(body) = slot.part(packed.words, bound) {
            let Some(message) = messages.next() else {
                return Ok(true);
            };
            match Self::write(end, body, &message) {
                Ok(len) => packed.words += words_for(len),
                Err(error) => return Err(SendError::new(error, Some(message))),
            }
        }
        Ok(false)
    }

    #[inline]
    fn drain(
        &mut self,
        first: impl FnOnce(&mut Self, &mut Received<R>) -> Result<(), Error>,
        limit: usize,
        mut each: impl FnMut(R),
    ) -> Result<usize, Error> {
        if limit == 0 {
            return Ok(0);
        }
        let head = self.end().expected();
        // Each step has room of its own, so that the inner loop's can stay in registers.
        {
            let message = &mut Received::new();
            first(self, message)?;
            message.pass_to(&mut each);
        }
        let (end, counts, mut left) = (self.connection.end(), &mut self.counts, limit - 1);
        // An error ends the connection, so the next operation reports it.
        while left > 0
            && let Some(arrival) = end.peek()
        {
            let is_batch = arrival.is(Kind::BATCH, Self::RECV_TAG);
            if is_batch {
                // What ends before the batch's last word cannot free the slot, so it needs no test.
                let inner = arrival.header.claimed_len().saturating_sub(8);
                let (inner, mut word) = (arrival.body.at_most(inner), counts.unpacked);
                let message = &mut Received::new();
                while left > 0
                    && let Some(next) = Self::read_packed(end, inner, word, message)
                {
                    (word, counts.unpacked) = (next, next);
                    message.pass_to(&mut each);
                    left -= 1;
                }
                if left == 0 {
                    break;
                }
            }
            let message = &mut Received::new();
            let taken = if is_batch {
                // `take` would get here too, but through it a stream of one message to a slot is
                // nearly three times slower.
                Self::unpack(end, arrival, counts, message).map(|()| Taken::Message)
            } else {
                Self::take(end, arrival, counts, message)
            };
            let Ok(Taken::Message) = taken else {
                break;
            };
            message.pass_to(&mut each);
            left -= 1;
        }
        if end.expected() != head {
            end.announce(Changes::ROOM);
        }
        Ok(limit - left)
    }

    /// Takes the next message of a batch, and frees the slot if that is the last.
    #[inline(always)]
    pub(super) fn unpack(
        end: &End,
        arrival: Arrival<'_>,
        counts: &mut Counts,
        to: &mut Received<R>,
    ) -> Result<(), Error> {
        if arrival.tag != Self::RECV_TAG {
            return Err(end.fail(Error::TypeMismatch));
        }
        let claimed = arrival.header.claimed_len();
        let next = Self::read_packed(end, arrival.body, counts.unpacked, to)
            .filter(|&next| 8 * next <= claimed)
            .ok_or_else(|| end.fail(Error::PeerMisbehaved))?;
        counts.unpacked = next;
        if 8 * next == claimed {
            counts.unpacked = 0;
            end.release();
        }
        Ok(())
    }

    /// The message that starts at `word`, if it is valid and the largest would fit there, and the
    /// word after it.
    #[inline(always)]
    fn read_packed(end: &End, batch: Body<'_>, word: usize, to: &mut Received<R>) -> Option<usize> {
        let body = batch.part(word, Self::RECV_BOUND?)?;
        crate::record::receives::<R>();
        let ((), len) = Decoder::measure(
            &end.common,
            body,
            &mut [],
            #[inline(always)]
            |input| to.decode(input),
        )
        .ok()?;
        Some(word + words_for(len))
    }
}

/// The part of a slot that has been packed. Dropping it publishes that, even if an iterator panics.
struct Packed<'a> {
    end: &'a End,
    tag: u64,
    words: usize,
}

impl Drop for Packed<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.words > 0 {
            self.end.tx.publish(Kind::BATCH, self.tag, 8 * self.words);
        }
    }
}

/// The room that a message may need in a batch, if its type can share a slot. One with buffers
/// cannot, since a pool knows a message by its slot.
const fn packing_bound(shape: Shape) -> Option<usize> {
    match shape.max_size() {
        _ if shape.needs_slot() => None,
        Some(0) => Some(1),
        bound => bound,
    }
}

/// An empty message takes a word too, so that it can be counted.
#[inline(always)]
fn words_for(len: usize) -> usize {
    len.div_ceil(8).max(1)
}

/// A batch has failed with every message that it took from its iterator in the ring.
fn between_messages<S>(error: Error) -> SendError<S> {
    SendError::new(error, None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::Buffer;

    fn bound<T: OwnedMessage>() -> Option<usize> {
        packing_bound(<T as Message>::SHAPE)
    }

    #[test]
    fn a_type_with_a_buffer_anywhere_shares_no_slot() {
        assert_eq!(bound::<(u8, Option<u64>)>(), Some(10));
        assert_eq!(bound::<(u8, Option<Buffer>)>(), None);
        assert_eq!(bound::<Result<[Buffer; 2], u8>>(), None);
        assert_eq!(bound::<Result<u8, heapless::Vec<Buffer, 2>>>(), None);
    }
}
