//! The commands between MULTI and EXEC.

use alloc::vec::Vec;

/// The most bytes that a transaction can queue, counting 2 more for each command and each word.
const MAX_QUEUED: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Transaction {
    /// For each command its count of words, and then each word after its length.
    bytes: Vec<u8>,
    commands: usize,
    is_aborted: bool,
}

impl Transaction {
    pub(super) fn queue<'a>(
        &mut self,
        words: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    ) -> Result<(), &'static str> {
        if self.is_aborted {
            return Ok(());
        }
        let len = 2 + words.clone().map(|word| 2 + word.len()).sum::<usize>();
        if self.bytes.len() + len > MAX_QUEUED {
            return Err("transaction too large: the limit is 1 MiB");
        }
        self.bytes.try_reserve(len).or(Err("out of memory"))?;
        self.bytes.extend((words.len() as u16).to_le_bytes());
        for word in words {
            self.bytes.extend((word.len() as u16).to_le_bytes());
            self.bytes.extend_from_slice(word);
        }
        self.commands += 1;
        Ok(())
    }

    /// Makes sure that none of its commands will run.
    pub(super) fn abort(&mut self) {
        *self = Self {
            is_aborted: true,
            ..Self::default()
        };
    }

    /// The words of each command, unless it was aborted.
    pub(super) fn commands(
        &self,
    ) -> Option<impl ExactSizeIterator<Item = impl ExactSizeIterator<Item = &[u8]> + Clone>> {
        let mut rest = &self.bytes[..];
        let commands = (0..self.commands).map(move |_| {
            let count = take_number(&mut rest);
            let mut start = rest;
            for _ in 0..count {
                take_word(&mut rest);
            }
            (0..count).map(move |_| take_word(&mut start))
        });
        (!self.is_aborted).then_some(commands)
    }
}

fn take_number(bytes: &mut &[u8]) -> usize {
    let number = u16::from_le_bytes([bytes[0], bytes[1]]);
    *bytes = &bytes[2..];
    number.into()
}

fn take_word<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = take_number(bytes);
    bytes.split_off(..len).expect("it was queued whole")
}
