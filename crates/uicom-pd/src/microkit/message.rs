//! What a protected call and its reply carry.

/// The ids of channels and children are below this.
pub(crate) const IDS: usize = 63;

/// A label and some words. It owns its words, so there are no message registers to get and set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MessageInfo {
    label: u64,
    words: heapless::Vec<u64, { MessageInfo::MAX_COUNT }>,
}

impl MessageInfo {
    /// The most words in a message.
    pub const MAX_COUNT: usize = 64;
    /// The largest label. A later version may raise it.
    pub const MAX_LABEL: u64 = (1 << if cfg!(uicom_microkit) { 52 } else { 19 }) - 1;

    /// A message, or [`TooLarge`](uicom::Error::TooLarge) past either limit.
    #[inline]
    pub fn new(label: u64, words: &[u64]) -> Result<Self, uicom::Error> {
        match words.try_into() {
            Ok(words) if label <= Self::MAX_LABEL => Ok(Self { label, words }),
            _ => Err(uicom::Error::TooLarge),
        }
    }

    /// Its label.
    pub fn label(&self) -> u64 {
        self.label
    }

    /// How many words it has.
    pub fn count(&self) -> usize {
        self.words.len()
    }

    /// Its words.
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// Copies a message that has arrived, less whatever is beyond the limits.
    #[inline]
    pub(crate) fn received(label: u64, count: usize, word: impl FnMut(usize) -> u64) -> Self {
        Self {
            label: label & Self::MAX_LABEL,
            words: (0..count.min(Self::MAX_COUNT)).map(word).collect(),
        }
    }
}
