//! Written by `cargo uicom export`. Each protection domain has a module of what it is given.

#![allow(dead_code)]

/// One end of a connection.
pub struct End {
    pub role: uicom::platform::Role,
    pub geometry: uicom::Geometry,
    /// Where the region is mapped.
    pub vaddr: usize,
    /// The id of the channel to the peer.
    pub channel: usize,
    /// The peer's position in the system file.
    pub peer: u32,
    /// The same at both ends, and unique in the system.
    pub connection: u64,
}

/// A pool, as one of its members sees it.
pub struct Pool {
    pub number: u8,
    pub buffer_size: usize,
    pub buffers: usize,
    /// Where the buffers are mapped.
    pub vaddr: usize,
    /// This member's position among them all.
    pub own: usize,
    pub members: &'static [Member],
}

/// A member of a pool.
pub struct Member {
    /// Its position in the system file.
    pub id: u32,
    pub credits: u32,
    pub max_borrowed: Option<u32>,
    /// Where its ledger is mapped.
    pub ledger: usize,
}

#[rustfmt::skip]
pub mod r#server {
    pub const METER_CLIENT: super::End = super::End {
        role: uicom::platform::Role::Server,
        geometry: uicom::Geometry::new(32, 4),
        vaddr: 0x40000000,
        channel: 0,
        peer: 1,
        connection: 0,
    };
    pub const FEED_CLIENT: super::End = super::End {
        role: uicom::platform::Role::Server,
        geometry: uicom::Geometry::new(64, 2),
        vaddr: 0x40002000,
        channel: 1,
        peer: 1,
        connection: 1,
    };
    pub const FRAMES: super::Pool = super::Pool {
        number: 0,
        buffer_size: 100,
        buffers: 2,
        vaddr: 0x40004000,
        own: 1,
        members: &[
            super::Member { id: 1, credits: 2, max_borrowed: None, ledger: 0x40006000 },
            super::Member { id: 0, credits: 0, max_borrowed: None, ledger: 0x40008000 },
        ],
    };
}

#[rustfmt::skip]
pub mod r#client {
    pub const METER: super::End = super::End {
        role: uicom::platform::Role::Client,
        geometry: uicom::Geometry::new(32, 4),
        vaddr: 0x40000000,
        channel: 0,
        peer: 0,
        connection: 0,
    };
    pub const FEED: super::End = super::End {
        role: uicom::platform::Role::Client,
        geometry: uicom::Geometry::new(64, 2),
        vaddr: 0x40002000,
        channel: 1,
        peer: 0,
        connection: 1,
    };
    pub const FRAMES: super::Pool = super::Pool {
        number: 0,
        buffer_size: 100,
        buffers: 2,
        vaddr: 0x40004000,
        own: 0,
        members: &[
            super::Member { id: 1, credits: 2, max_borrowed: None, ledger: 0x40006000 },
            super::Member { id: 0, credits: 0, max_borrowed: None, ledger: 0x40008000 },
        ],
    };
}
