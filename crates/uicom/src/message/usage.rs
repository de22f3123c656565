//! Limits on the heap and the stack that one message can make its receiver use.
//!
//! The sender counts too, so that a value that is over them fails where it can be dealt with.

/// How deep values that live on the heap, or that go through serde, may lie within each other.
pub const MAX_DEPTH: usize = 64;
/// A message may take this many times the connection's `max_message` from the heap.
pub const HEAP_FACTOR: usize = 16;

/// A smaller `max_message` counts as this, which leaves room for a node of a map.
const LEAST_CAPACITY: usize = 256;
/// Below this many levels, nesting also ends where the values that wait on the stack have this size.
const SHALLOW: usize = 8;
const MAX_WAITING: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Usage {
    pub(super) heap: usize,
    depth: usize,
    waiting: usize,
}

impl Usage {
    /// Counts `count` blocks of `size` bytes, if a connection of this `capacity` allows them.
    ///
    /// An empty one counts as a byte, so that no claim makes a long loop either.
    #[inline]
    pub(super) fn allocate(&mut self, count: usize, size: usize, capacity: usize) -> Option<()> {
        let heap = count.checked_mul(size.max(1))?.checked_add(self.heap)?;
        (heap <= HEAP_FACTOR * capacity.max(LEAST_CAPACITY)).then(|| self.heap = heap)
    }

    /// Goes down a level, if it may, while a value of `size` bytes waits on the stack.
    #[inline]
    pub(super) fn descend(&mut self, size: usize) -> Option<()> {
        let is_light = self.depth < SHALLOW || self.waiting + size <= MAX_WAITING;
        (is_light && self.depth < MAX_DEPTH).then(|| {
            self.depth += 1;
            self.waiting += size;
        })
    }

    /// Undoes [`Usage::descend`].
    #[inline]
    pub(super) fn ascend(&mut self, size: usize) {
        self.depth -= 1;
        self.waiting -= size;
    }
}
