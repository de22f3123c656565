//! A channel's operations as futures.
//!
//! Dropping one loses no message that it has not yet sent or returned.

use core::future::poll_fn;
use core::task::Poll;

use super::{Channel, Taken};
use crate::end::Goal;
use crate::future::{MAX_STREAK, poll_ready};
use crate::message::OwnedMessage;
use crate::message::in_place::Received;
use crate::wake::Changes;
use crate::{Error, SendError};

impl<S: OwnedMessage, R: OwnedMessage> Channel<S, R> {
    /// Like [`Channel::wait`], as a future.
    pub async fn wait_async(&mut self) -> Result<(), Error> {
        self.take_turn().await;
        while !self.poll()? {
            self.reach(Goal::Signal).await;
        }
        Ok(())
    }

    /// Like [`Channel::post`], as a future.
    pub async fn post_async(&mut self, message: S) -> Result<(), SendError<S>> {
        self.reach(Goal::Room).await;
        self.try_send(message)
    }

    /// Like [`Channel::send`], as a future. Dropping it does not take a sent message back.
    pub async fn send_async(&mut self, message: S) -> Result<(), SendError<S>> {
        let len = match self.stage_async(&message).await {
            Ok(len) => len,
            Err(error) => return Err(SendError::new(error, Some(message))),
        };
        let sequence = self.publish(len);
        self.end().announce(Changes::ARRIVAL);
        loop {
            self.reach(Goal::Drained).await;
            match self.end().look(|| self.end().drained()).flatten() {
                Ok(()) => return Ok(()),
                Err(Error::Empty) => {}
                Err(error) => return Err(self.failed_in_flight(error, sequence, message)),
            }
        }
    }

    /// Like [`Channel::recv`], as a future.
    pub async fn recv_async(&mut self) -> Result<R, Error> {
        let message = &mut Received::new();
        self.take_async(message).await?;
        self.announce_room();
        Ok(message.take())
    }

    /// Like [`Channel::call`], as a future. If it is dropped, so is the answer.
    pub async fn call_async(&mut self, message: S) -> Result<R, SendError<S>> {
        let staged = loop {
            match self.make_room() {
                Ok(false) => self.reach(Goal::MessageOrRoom).await,
                room => break room.and_then(|_| self.stage(&message)),
            }
        };
        let sequence = match staged {
            Ok(len) => self.ask(len),
            Err(error) => return Err(SendError::new(error, Some(message))),
        };
        loop {
            self.reach(Goal::Message).await;
            let end = self.connection.end();
            let (arrival, answer) = (end.look(|| end.peek()), &mut Received::new());
            match arrival
                .and_then(|arrival| Self::take_answer(end, arrival, &mut self.counts.asked, answer))
            {
                Ok(Taken::Message) => return Ok(answer.take()),
                Ok(Taken::Late) | Err(Error::Empty) => {}
                Err(error) => return Err(self.failed_in_flight(error, sequence, message)),
            }
        }
    }

    /// Like [`Channel::recv_send`], as a future.
    pub async fn recv_send_async(&mut self, reply: S) -> Result<R, SendError<S>> {
        let message = &mut Received::new();
        let exchange = async {
            self.reach(Goal::Room).await;
            self.end().require_room()?;
            let draft = self.draft(&reply)?;
            self.take_async(message).await?;
            self.send_draft(draft);
            Ok(())
        };
        match exchange.await {
            Ok(()) => Ok(message.take()),
            Err(error) => Err(SendError::new(error, Some(reply))),
        }
    }

    /// Like [`Channel::await_call`], as a future.
    pub async fn await_call_async(&mut self, handler: impl FnOnce(R) -> S) -> Result<(), Error> {
        self.reach(Goal::Room).await;
        self.end().require_room()?;
        let message = &mut Received::new();
        self.take_async(message).await?;
        self.answer(&message.pass_to(handler))
    }

    /// Like [`Channel::post_batch`], as a future.
    pub async fn post_batch_async(
        &mut self,
        messages: impl IntoIterator<Item = S>,
    ) -> Result<(), SendError<S>> {
        let mut messages = messages.into_iter();
        self.take_turn().await;
        while !self.fill(&mut messages)? {
            self.reach(Goal::Room).await;
        }
        Ok(())
    }

    /// Like [`Channel::recv_batch`], as a future.
    pub async fn recv_batch_async(
        &mut self,
        limit: usize,
        mut each: impl FnMut(R),
    ) -> Result<usize, Error> {
        self.take_turn().await;
        loop {
            match self.try_recv_batch(limit, &mut each) {
                Err(Error::Empty) => self.reach(Goal::Message).await,
                received => return received,
            }
        }
    }

    async fn stage_async(&mut self, message: &S) -> Result<usize, Error> {
        self.reach(Goal::Room).await;
        self.end().require_room()?;
        self.stage(message)
    }

    async fn take_async(&mut self, to: &mut Received<R>) -> Result<(), Error> {
        self.take_turn().await;
        loop {
            match self.try_take(to) {
                Err(Error::Empty) => self.reach(Goal::Message).await,
                taken => return taken,
            }
        }
    }

    /// It takes `&mut self`, and holds no `&End` while it waits, so that the future is `Send`.
    async fn reach(&mut self, goal: Goal) {
        self.take_turn().await;
        poll_fn(move |context| {
            let reached = poll_ready(&mut self.end().watch(goal), context);
            if reached.is_pending() {
                self.streak = 0;
            }
            reached
        })
        .await;
    }

    /// Now and then lets the executor's other futures run. Otherwise a peer that never makes us wait
    /// would starve them, and keep a timeout from ever reading the clock.
    async fn take_turn(&mut self) {
        poll_fn(move |context| {
            self.streak = (self.streak + 1) % MAX_STREAK;
            if self.streak != 0 {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }
}
