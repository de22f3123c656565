//! What one member's ledger says of one buffer.

use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::{MemberIndex, MessageId, Name};
use crate::pool::written::Written;
use crate::sync::{AtomicU64, fence};

/// In an entry's state: the member has the buffer, though it may be putting it in a message.
const KEPT: u64 = 0x80;
/// Counts of times taken go up in this step, which leaves room for a state below them.
const COUNT_STEP: u32 = 1 << 8;

/// What a member last did with a buffer. Another member's entry is only its claim.
///
/// The lowest byte is the state, and the next three are a count: see [`Ticket`]. The high half is
/// the *visit*: it counts the times that the member has held the buffer, which tells one `Buffer`
/// value from the next.
///
/// | State | The buffer is |
/// |---|---|
/// | 0 | dropped |
/// | 0x80 | held. In place of a count stand its home and its index |
/// | 0x81 + `n` | staged: written in a message for member `n` that may yet come to nothing |
/// | 1 + `n` | passed to member `n` |
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry(u64);

/// The low half of the entry of a buffer that is passed: the receiver, and how often that has taken
/// this buffer from this sender. The buffer is in flight until the receiver's count moves on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::pool) struct Ticket(pub(in crate::pool) u32);

/// The entry of a buffer that is held. A `Buffer` keeps it, and is void once the ledger's differs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::pool) struct Visit(u64);

impl Visit {
    #[inline(always)]
    fn new(number: u32, name: Name) -> Self {
        Self(u64::from(number) << 32 | u64::from(name.0 & !0xff) | KEPT)
    }

    #[inline(always)]
    pub(super) fn entry(self) -> Entry {
        Entry(self.0)
    }

    /// The buffer's name, in the pool with this number.
    #[inline(always)]
    pub(in crate::pool) fn name(self, pool: u8) -> Name {
        Name(self.0 as u32 & !0xff | u32::from(pool))
    }

    #[inline(always)]
    pub(in crate::pool) fn index(self) -> u32 {
        self.name(0).index()
    }
}

impl Entry {
    #[inline(always)]
    pub(super) fn dropped(visit: u32) -> Self {
        Self(u64::from(visit) << 32)
    }

    #[inline(always)]
    pub(super) fn visit(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub(super) fn is_dropped(self) -> bool {
        self.0 as u8 == 0
    }

    /// Whether it is held or staged.
    #[inline(always)]
    pub(super) fn is_kept(self) -> bool {
        self.0 & KEPT != 0
    }

    #[inline(always)]
    fn is_staged(self) -> bool {
        self.0 as u8 > KEPT as u8
    }

    /// What a staged entry is to become.
    #[inline(always)]
    pub(super) fn passed(self) -> Self {
        Self(self.0 & !KEPT)
    }

    /// Who it was passed to. If it was not, this is no member.
    #[inline(always)]
    pub(super) fn to(self) -> usize {
        usize::from(self.0 as u8).wrapping_sub(1)
    }

    #[inline(always)]
    pub(super) fn ticket(self) -> Ticket {
        Ticket(self.0 as u32)
    }
}

/// An acquiring load that is allowed on read-only memory.
#[inline(always)]
fn load(word: &AtomicU64) -> u64 {
    let value = word.load(Relaxed);
    fence(Acquire);
    value
}

/// The words below, and then a count for each member of the times that the buffer was taken from
/// it. Any member may read a row. Only its own may call the methods that write.
#[derive(Clone, Copy)]
pub(in crate::pool) struct Row<'a>(NonNull<AtomicU64>, PhantomData<&'a [AtomicU64]>);

// SAFETY: it stands for a shared slice of atomics.
unsafe impl Send for Row<'_> {}
// SAFETY: as above.
unsafe impl Sync for Row<'_> {}

const ENTRY: usize = 0;
/// The two words of a [`MessageId`]. While the buffer is staged, the second may be a link.
const CONNECTION: usize = 1;
const MESSAGE: usize = 2;
const WRITTEN: usize = 3;
const HEAD: usize = 4;

/// The words of a row. It fills whole cache lines, so that a hop shares none with another buffer's.
pub(super) const fn words(members: usize) -> usize {
    (HEAD + members).next_multiple_of(8)
}

/// What a member does with a buffer that it has.
impl<'a> Row<'a> {
    #[inline(always)]
    pub(in crate::pool) fn holds(self, visit: Visit) -> bool {
        self.entry() == visit.entry()
    }

    /// Does nothing if that visit is over.
    #[inline(always)]
    pub(in crate::pool) fn release(self, visit: Visit) {
        // Most values that are dropped have been sent, and a look is cheaper than an exchange.
        if self.holds(visit) {
            self.change(visit.entry(), Entry::dropped(visit.entry().visit()));
        }
    }

    #[inline(always)]
    pub(in crate::pool) fn written(self) -> Written {
        Written::from_word(load(self.head(WRITTEN)))
    }

    #[inline(always)]
    pub(in crate::pool) fn set_written(self, written: Written) {
        self.head(WRITTEN).store(written.word(), Release);
    }

    /// Stages the buffer if it is held on this visit.
    #[inline(always)]
    pub(super) fn stage(self, visit: Visit, ticket: Ticket) -> bool {
        let staged = visit.0 >> 32 << 32 | KEPT | u64::from(ticket.0);
        self.change(visit.entry(), Entry(staged))
    }

    /// What a staged buffer's row says of the one that was staged before it.
    pub(in crate::pool) fn link(self) -> u32 {
        self.head(MESSAGE).load(Relaxed) as u32
    }

    #[inline(always)]
    pub(in crate::pool) fn set_link(self, link: u32) {
        self.head(MESSAGE).store(link.into(), Relaxed);
    }

    /// Passes a staged buffer on in `message`, or holds it again if there is none. Says whether it
    /// was staged.
    #[inline(always)]
    pub(in crate::pool) fn unstage(self, name: Name, message: Option<MessageId>) -> bool {
        // No other thread changes a staged entry, unless this member is being reclaimed.
        let entry = self.entry();
        if !entry.is_staged() {
            core::hint::cold_path();
            return false;
        }
        let new = message.map_or(Visit::new(entry.visit(), name).entry(), |message| {
            self.head(CONNECTION).store(message.connection, Release);
            self.head(MESSAGE).store(message.message, Release);
            entry.passed()
        });
        self.head(ENTRY).store(new.0, Release);
        true
    }
}

impl<'a> Row<'a> {
    /// # Safety
    ///
    /// A whole row must start at `first` and last for `'a`, or else the result must not be read.
    #[inline(always)]
    pub(super) unsafe fn new(first: NonNull<AtomicU64>) -> Self {
        Self(first, PhantomData)
    }

    #[inline(always)]
    pub(super) fn first(self) -> NonNull<AtomicU64> {
        self.0
    }

    #[inline(always)]
    fn head(self, word: usize) -> &'a AtomicU64 {
        // SAFETY: every row starts with these words.
        unsafe { &self.0.cast::<[AtomicU64; HEAD]>().as_ref()[word] }
    }

    #[inline(always)]
    fn count(self, member: MemberIndex) -> &'a AtomicU64 {
        // SAFETY: a row has a count for each member of its pool.
        unsafe { self.0.add(HEAD + member.get()).as_ref() }
    }

    #[inline(always)]
    pub(super) fn entry(self) -> Entry {
        Entry(load(self.head(ENTRY)))
    }

    #[inline(always)]
    pub(super) fn change(self, old: Entry, new: Entry) -> bool {
        (self
            .head(ENTRY)
            .compare_exchange(old.0, new.0, AcqRel, Relaxed))
        .is_ok()
    }

    /// Gives the visit, unless the entry is no longer `old`.
    #[inline(always)]
    pub(super) fn begin_visit(self, old: Entry, name: Name) -> Option<Visit> {
        let visit = Visit::new(old.visit().wrapping_add(1), name);
        self.change(old, visit.entry()).then_some(visit)
    }

    pub(super) fn message_id(self) -> MessageId {
        MessageId {
            connection: self.connection(),
            message: load(self.head(MESSAGE)),
        }
    }

    #[inline(always)]
    pub(super) fn connection(self) -> u64 {
        load(self.head(CONNECTION))
    }

    /// The ticket that this row's member, `receiver`, expects next from `sender`.
    #[inline(always)]
    pub(super) fn next_ticket(self, receiver: MemberIndex, sender: MemberIndex) -> Ticket {
        Ticket(load(self.count(sender)) as u32 & !(COUNT_STEP - 1) | (receiver.get() as u32 + 1))
    }

    /// Whether it has yet to take the buffer that `sender` passed with `ticket`.
    #[inline(always)]
    pub(super) fn expects(self, sender: MemberIndex, ticket: Ticket) -> bool {
        load(self.count(sender)) as u32 ^ ticket.0 < COUNT_STEP
    }

    /// For the one thread that has begun a visit with this ticket.
    #[inline(always)]
    pub(super) fn count_taken(self, sender: MemberIndex, ticket: Ticket) {
        (self.count(sender)).store(ticket.0.wrapping_add(COUNT_STEP).into(), Release);
    }

    /// The same, for a buffer that is turned down. Another thread may have taken it.
    #[inline(always)]
    pub(super) fn count_refused(self, sender: MemberIndex, ticket: Ticket) {
        let (count, new) = (self.count(sender), ticket.0.wrapping_add(COUNT_STEP));
        let old = load(count);
        if old as u32 ^ ticket.0 < COUNT_STEP {
            let _ = count.compare_exchange(old, new.into(), AcqRel, Relaxed);
        }
    }

    /// Notes that `receiver` was still being sent the buffer when a later visit began. No member
    /// takes a buffer from itself, so the count of this row's `owner` has room for these bits.
    #[inline(always)]
    pub(super) fn supersede(self, owner: MemberIndex, receiver: MemberIndex) {
        self.count(owner).fetch_or(1 << receiver.get(), Release);
    }

    #[inline(always)]
    pub(super) fn has_superseded(self, owner: MemberIndex, receiver: MemberIndex) -> bool {
        load(self.count(owner)) >> receiver.get() & 1 != 0
    }
}
