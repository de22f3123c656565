//! Notifications, messages and invocations.

use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use uicom_plan::microkit::{Labels, slot};

use crate::arch::{self, Registers};

/// The most words in a message.
pub const MAX_WORDS: usize = 120;
/// How many of them travel in registers.
const IN_REGISTERS: usize = 4;
const LABEL_SHIFT: u32 = 12;
const LENGTH_MASK: u64 = 0x7f;

const CALL: i64 = -1;
const REPLY_RECV: i64 = -2;
const NB_SEND_WAIT: i64 = -4;
const SEND: i64 = -5;
const NB_SEND: i64 = -6;
const RECV: i64 = -7;
const NB_RECV: i64 = -8;
const WAIT: i64 = -9;
const NB_WAIT: i64 = -10;
const YIELD: i64 = -11;
const DEBUG_PUT_CHAR: i64 = -12;

/// The words of the IPC buffer. Until it is known, messages must fit in registers.
static WORDS: AtomicPtr<u64> = AtomicPtr::new(ptr::null_mut());

/// Says where the IPC buffer is.
///
/// # Safety
///
/// It must be there, and the program must have one thread.
pub unsafe fn set_ipc_buffer(address: u64) {
    // The buffer starts with a tag.
    WORDS.store((address as *mut u64).wrapping_add(1), Relaxed);
}

fn buffer_word(index: usize) -> *mut u64 {
    let words = WORDS.load(Relaxed);
    assert!(!words.is_null() && index < MAX_WORDS);
    words.wrapping_add(index)
}

/// A capability, by its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap(u64);

/// What has been received. Read its words before the next system call, which may replace them.
#[derive(Clone, Copy, Debug)]
pub struct Message(Registers);

impl Message {
    /// The badge of the sender's capability. After a notification, the rest means nothing.
    #[inline]
    pub fn badge(&self) -> u64 {
        self.0.cap
    }

    /// Its label. From an invocation, that is zero or an error.
    #[inline]
    pub fn label(&self) -> u64 {
        self.0.info >> LABEL_SHIFT
    }

    /// How many words it has.
    #[inline]
    pub fn count(&self) -> usize {
        MAX_WORDS.min((self.0.info & LENGTH_MASK) as usize)
    }

    /// One of its words.
    #[inline]
    pub fn word(&self, index: usize) -> u64 {
        match self.0.words.get(index) {
            Some(&word) => word,
            // SAFETY: it is within the buffer, to which nothing holds a reference.
            None => unsafe { buffer_word(index).read_volatile() },
        }
    }

    /// Copies as many of its words as fit, and gives those.
    pub fn read_into<'a>(&self, words: &'a mut [u64]) -> &'a [u64] {
        let count = self.count().min(words.len());
        for (index, word) in words[..count].iter_mut().enumerate() {
            *word = self.word(index);
        }
        &words[..count]
    }
}

impl Cap {
    /// The capability in `slot`.
    ///
    /// # Safety
    ///
    /// Nothing that is done through it may break Rust's rules, as rewriting a thread's registers, or
    /// asking the supervisor to free memory that is in use, would.
    #[inline(always)]
    pub const unsafe fn new(slot: u64) -> Self {
        Self(slot)
    }

    /// Signals a Notification.
    #[inline(always)]
    pub fn signal(self) {
        require_microkit();
        // SAFETY: whoever named the capability answers for it.
        unsafe { arch::send_syscall(SEND, self.0) }
    }

    /// Waits on a Notification, and gives its badge.
    #[inline(always)]
    pub fn wait(self) -> u64 {
        self.without_message(WAIT, 0)
    }

    /// Like [`Cap::wait`], but it may keep values in the registers that a message would fill.
    ///
    /// # Safety
    ///
    /// This must be a Notification.
    #[inline(always)]
    pub unsafe fn wait_on_notification(self) -> u64 {
        require_microkit();
        // SAFETY: the caller says so.
        unsafe { arch::wait_syscall(WAIT, self.0) }
    }

    /// Takes the badge of a Notification, which is zero if nothing has signalled it.
    #[inline(always)]
    pub fn poll(self) -> u64 {
        self.without_message(NB_WAIT, 0)
    }

    /// Signals `other`, and then waits on this Notification, in one system call.
    #[inline(always)]
    pub fn signal_and_wait(self, other: Self) -> u64 {
        self.without_message(NB_SEND_WAIT, other.0)
    }

    /// Sends an empty message to an Endpoint, and waits until it is taken.
    pub fn send(self) {
        self.without_message(SEND, 0);
    }

    /// Calls an Endpoint, or invokes a kernel object.
    #[inline]
    pub fn call(self, label: u64, words: &[u64]) -> Message {
        self.with_message(CALL, label, words)
    }

    /// Waits on an Endpoint. That cancels a call which has been taken and not answered.
    #[inline]
    pub fn recv(self) -> Message {
        self.with_message(RECV, 0, &[])
    }

    /// Like [`Cap::recv`], but gives a badge of zero if nothing waits.
    #[inline]
    pub fn nb_recv(self) -> Message {
        self.with_message(NB_RECV, 0, &[])
    }

    /// Answers the last call, if it waits for that, and then does [`Cap::recv`].
    #[inline]
    pub fn reply_recv(self, label: u64, words: &[u64]) -> Message {
        self.with_message(REPLY_RECV, label, words)
    }

    /// Answers the last call, if it waits for that, and then waits on this Notification.
    #[inline]
    pub fn reply_wait(self, label: u64, words: &[u64]) -> u64 {
        self.with_message(NB_SEND_WAIT, label, words).badge()
    }

    /// Answers the last call, if it waits for that.
    #[inline]
    pub fn reply(label: u64, words: &[u64]) {
        Self(slot::REPLY).with_message(NB_SEND, label, words);
    }

    /// Lets the interrupt of an IRQHandler fire again.
    #[inline]
    pub fn irq_ack(self, labels: &Labels) {
        self.call(labels.irq_ack, &[]);
    }

    /// Reads 1, 2 or 4 bytes from an I/O port.
    pub fn port_in(self, labels: &Labels, port: u16, len: usize) -> Option<u32> {
        let reply = self.call(labels.port_in[len / 2], &[port.into()]);
        (reply.label() == 0).then(|| reply.word(0) as u32)
    }

    /// Writes 1, 2 or 4 bytes to an I/O port.
    pub fn port_out(self, labels: &Labels, port: u16, len: usize, value: u32) -> Option<()> {
        let reply = self.call(labels.port_out[len / 2], &[port.into(), value.into()]);
        (reply.label() == 0).then_some(())
    }

    /// Whether a thread with these [registers](crate::register) is making a call on `slot`.
    pub fn is_called_by(slot: u64, registers: &[u64]) -> bool {
        (
            registers[arch::register::SYSCALL] as i64,
            registers[arch::register::CAP],
        ) == (CALL, slot)
    }

    #[inline(always)]
    fn without_message(self, number: i64, second_cap: u64) -> u64 {
        require_microkit();
        // SAFETY: whoever named the capabilities answers for them.
        unsafe { arch::short_syscall(number, self.0, second_cap) }
    }

    #[inline(always)]
    fn with_message(self, number: i64, label: u64, words: &[u64]) -> Message {
        require_microkit();
        for (index, &word) in words.iter().enumerate().skip(IN_REGISTERS) {
            // SAFETY: as in `Message::word`.
            unsafe { buffer_word(index).write_volatile(word) };
        }
        let registers = Registers {
            cap: self.0,
            info: label << LABEL_SHIFT | words.len() as u64,
            words: core::array::from_fn(|index| words.get(index).copied().unwrap_or(0)),
        };
        // SAFETY: whoever named the capability answers for it.
        Message(unsafe { arch::syscall(number, registers, slot::REPLY) })
    }
}

/// Gives up the rest of this thread's budget. With a whole one, it only goes behind its equals.
#[inline]
pub fn r#yield() {
    Cap(0).without_message(YIELD, 0);
}

/// Prints a byte. On a kernel that cannot print, this is a fault.
pub fn debug_put_char(byte: u8) {
    Cap(byte.into()).without_message(DEBUG_PUT_CHAR, 0);
}

/// Under Linux, the instruction would make whichever of its calls a register happened to name.
#[inline(always)]
fn require_microkit() {
    if cfg!(not(uicom_microkit)) {
        panic!("this works only on Microkit");
    }
}
